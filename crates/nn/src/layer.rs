//! The description of a layer, and the trait through which a network calls its layers.

use burn::tensor::Tensor;
use whyslide_kernels::Window;

/// A convolution, followed by a batch norm or else a bias. A dense layer is one with a kernel of 1.
///
/// Its tensors are named as in PyTorch: `name.weight`, `norm.running_mean` and so on.
#[derive(Clone, Debug)]
pub struct Layer {
    pub name: String,
    pub norm: Option<String>,
    /// Whether a PReLU, with the slope `name.slope`, takes the place of the ReLU.
    pub parametric: bool,
    pub inputs: usize,
    pub outputs: usize,
    pub kernel: usize,
    pub stride: usize,
    pub padding: usize,
}

impl Layer {
    /// A layer with a bias, at stride 1. It is padded so that an odd kernel keeps the input's size.
    pub fn new(name: impl Into<String>, inputs: usize, outputs: usize, kernel: usize) -> Self {
        Self {
            name: name.into(),
            norm: None,
            parametric: false,
            inputs,
            outputs,
            kernel,
            stride: 1,
            padding: kernel / 2,
        }
    }

    pub fn with_norm(self, name: impl Into<String>) -> Self {
        Self { norm: Some(name.into()), ..self }
    }

    pub fn with_stride(self, stride: usize) -> Self {
        Self { stride, ..self }
    }

    pub fn with_prelu(self) -> Self {
        Self { parametric: true, ..self }
    }

    pub fn unpadded(self) -> Self {
        Self { padding: 0, ..self }
    }

    pub(crate) fn slope(&self) -> Option<String> {
        self.parametric.then(|| format!("{}.slope", self.name))
    }

    /// The name and length of each of the layer's tensors, except the filters.
    pub(crate) fn vectors(&self) -> impl Iterator<Item = (String, usize)> {
        let per_channel = self.norm_tensors().into_iter().flatten().chain([self.bias()]);
        per_channel.map(|name| (name, self.outputs)).chain(self.slope().map(|name| (name, 1)))
    }

    pub(crate) fn weight(&self) -> String {
        format!("{}.weight", self.name)
    }

    pub(crate) fn bias(&self) -> String {
        format!("{}.bias", self.norm.as_ref().unwrap_or(&self.name))
    }

    /// The names of the batch norm's scale, running mean and running variance.
    pub(crate) fn norm_tensors(&self) -> Option<[String; 3]> {
        self.norm.as_ref().map(|norm| ["weight", "running_mean", "running_var"].map(|part| format!("{norm}.{part}")))
    }
}

/// The window of a max pooling.
#[derive(Clone, Copy, Debug)]
pub struct Pool {
    pub kernel: usize,
    pub stride: usize,
    pub padding: usize,
}

impl Pool {
    pub(crate) fn over(self, shape: [usize; 4]) -> Window {
        Window::new(shape, self.kernel, self.stride, self.padding)
    }
}

/// A network's layers, callable by name.
pub trait Layers<Maps = Tensor<4>> {
    fn has(&self, name: &str) -> bool;

    /// Runs the layer, adds `residual`, then applies a ReLU if asked.
    fn run(&self, name: &str, input: Maps, residual: Option<Maps>, relu: bool) -> Maps;

    /// Runs the layer, a ReLU and max pooling.
    fn relu_pooled(&self, name: &str, input: Maps, pool: Pool) -> Maps;

    /// Runs the layer with no activation.
    fn linear(&self, name: &str, input: Maps) -> Maps {
        self.run(name, input, None, false)
    }

    fn relu(&self, name: &str, input: Maps) -> Maps {
        self.run(name, input, None, true)
    }
}

//! The backward passes, registered with Burn's autodiff.

use std::sync::Arc;

use burn::backend::{
    Autodiff, AutodiffBackend, Flex, TensorMetadata,
    autodiff::{
        NodeId,
        checkpoint::{base::Checkpointer, strategy::CheckpointStrategy},
        grads::Gradients,
        ops::{Backward, Ops, OpsKind},
    },
    flex::FlexTensor,
    tensor::FloatTensor,
};
use burn::tensor::Shape;
use whyslide_kernels::{self as kernels, AdamW, Argmax, Blend, Conv, NormGradients, Statistics, Window};

use super::{
    Maybe, PackedOnce, Tuned,
    cpu::{contiguous, from_values, into_values, slice},
};

/// Links `$output` to its parents in the graph. `$state` is kept only if one of them needs a gradient.
macro_rules! record {
    ($backward:ident, $parents:expr, $state:expr, $output:expr) => {
        match $backward.prepare::<C>($parents).compute_bound().stateful() {
            OpsKind::Tracked(node) => node.finish($state, $output),
            OpsKind::UnTracked(node) => node.finish($output),
        }
    };
}

/// Splits an optional tensor into its value and its node in the graph. An operation has a fixed number of parents, so a
/// missing tensor gets a node made from `$constant`, which takes no gradient.
macro_rules! optional_parts {
    ($tensor:ident, $constant:ident) => {
        match $tensor.into_option().map(|tensor| tensor.into_parts()) {
            Some((tensor, node)) => (Maybe::Some(tensor), node),
            None => (Maybe::None, Self::from_inner($constant.clone()).node()),
        }
    };
}

#[derive(Debug)]
struct ConvBackward;

impl Backward<Flex, 4> for ConvBackward {
    /// The input, the filters, the output if a ReLU followed, and the sizes.
    type State = (FlexTensor, FlexTensor, Option<FlexTensor>, Conv);

    fn backward(self, ops: Ops<Self::State, 4>, gradients: &mut Gradients, _: &mut Checkpointer) {
        let (input, weight, output, shape) = ops.state;
        let [input_node, weight_node, bias_node, residual_node] = ops.parents;
        let mut gradient = contiguous(gradients.consume::<Flex>(&ops.node));
        if let Some(output) = output {
            let mut values = into_values(gradient);
            kernels::relu_gradient(slice(&output), &mut values);
            gradient = from_values(values, output.shape());
        }
        if let Some(node) = bias_node {
            gradients.register::<Flex>(
                node.id,
                from_values(kernels::channel_sums(slice(&gradient), shape.outputs), [shape.outputs]),
            );
        }
        // The two gradients run side by side, so that no thread is idle during the serial parts of either.
        let wanted = [weight_node, input_node].map(|node| node.map(|node| node.id));
        let output_gradient = slice(&gradient);
        let (weight_gradient, input_gradient) = rayon::join(
            || {
                wanted[0].map(|id| {
                    (
                        id,
                        from_values(
                            kernels::conv_weight_gradient(shape, slice(&input), output_gradient),
                            weight.shape(),
                        ),
                    )
                })
            },
            || {
                wanted[1].map(|id| {
                    (
                        id,
                        from_values(
                            kernels::conv_input_gradient(shape, slice(&weight), output_gradient),
                            input.shape(),
                        ),
                    )
                })
            },
        );
        for (id, computed) in [weight_gradient, input_gradient].into_iter().flatten() {
            gradients.register::<Flex>(id, computed);
        }
        if let Some(node) = residual_node {
            gradients.register::<Flex>(node.id, gradient);
        }
    }
}

#[derive(Debug)]
struct BlendBackward;

impl Backward<Flex, 1> for BlendBackward {
    /// The matrix, and the number of input rows.
    type State = (Arc<Blend>, usize);

    fn backward(self, ops: Ops<Self::State, 1>, gradients: &mut Gradients, _: &mut Checkpointer) {
        let (blend, inputs) = ops.state;
        let gradient = gradients.consume::<Flex>(&ops.node);
        if let [Some(node)] = ops.parents {
            gradients.register::<Flex>(node.id, Flex::tuned_blend(gradient, Arc::new(blend.transposed(inputs))));
        }
    }
}

#[derive(Debug)]
struct NormBackward;

#[derive(Clone, Debug)]
struct NormState {
    input: FlexTensor,
    /// The output is kept only if a ReLU followed.
    output: Option<FlexTensor>,
    scale: FlexTensor,
    batch: Statistics,
}

impl Backward<Flex, 4> for NormBackward {
    type State = NormState;

    fn backward(self, ops: Ops<Self::State, 4>, gradients: &mut Gradients, _: &mut Checkpointer) {
        let NormState { input, output, scale, batch } = &ops.state;
        let gradient = into_values(gradients.consume::<Flex>(&ops.node));
        let computed =
            kernels::batch_norm_gradients(slice(input), output.as_ref().map(slice), slice(scale), batch, gradient);
        register_norm(
            ops.parents.map(|node| node.map(|node| node.id)),
            computed,
            [input.shape(), scale.shape()],
            gradients,
        );
    }
}

fn register_norm(
    parents: impl IntoIterator<Item = Option<NodeId>>,
    computed: NormGradients,
    [maps, vector]: [Shape; 2],
    gradients: &mut Gradients,
) {
    let computed =
        [(computed.input, &maps), (computed.scale, &vector), (computed.shift, &vector), (computed.residual, &maps)];
    for (node, (values, shape)) in parents.into_iter().zip(computed) {
        if let Some(node) = node {
            gradients.register::<Flex>(node, from_values(values, shape.clone()));
        }
    }
}

#[derive(Debug)]
struct NormPoolBackward;

impl Backward<Flex, 3> for NormPoolBackward {
    type State = (NormState, Window, Arc<Argmax>);

    fn backward(self, ops: Ops<Self::State, 3>, gradients: &mut Gradients, _: &mut Checkpointer) {
        let (NormState { input, output, scale, batch }, window, argmax) = ops.state;
        let gradient = into_values(gradients.consume::<Flex>(&ops.node));
        let shapes = [input.shape(), scale.shape()];
        let output = output.expect("a ReLU followed");
        let computed = kernels::batch_norm_pooled_gradients(
            window,
            into_values(input),
            slice(&output),
            slice(&scale),
            (&batch, &*argmax),
            gradient,
        );
        register_norm(ops.parents.map(|node| node.map(|node| node.id)), computed, shapes, gradients);
    }
}

#[derive(Debug)]
struct PoolBackward;

impl Backward<Flex, 1> for PoolBackward {
    type State = (Window, Arc<Vec<u8>>);

    fn backward(self, ops: Ops<Self::State, 1>, gradients: &mut Gradients, _: &mut Checkpointer) {
        let (window, argmax) = ops.state;
        let gradient = contiguous(gradients.consume::<Flex>(&ops.node));
        if let [Some(node)] = ops.parents {
            let values = kernels::max_pool_gradient(window, &argmax, slice(&gradient));
            gradients.register::<Flex>(node.id, from_values(values, window.shape()));
        }
    }
}

#[derive(Debug)]
struct PreluBackward;

impl Backward<Flex, 2> for PreluBackward {
    type State = (FlexTensor, f32);

    fn backward(self, ops: Ops<Self::State, 2>, gradients: &mut Gradients, _: &mut Checkpointer) {
        let (input, slope) = ops.state;
        let mut gradient = into_values(gradients.consume::<Flex>(&ops.node));
        let slope_gradient = kernels::prelu_gradients(slice(&input), slope, &mut gradient);
        for (node, computed) in
            ops.parents.into_iter().zip([from_values(gradient, input.shape()), from_values(vec![slope_gradient], [1])])
        {
            if let Some(node) = node {
                gradients.register::<Flex>(node.id, computed);
            }
        }
    }
}

impl<C: CheckpointStrategy> Tuned for Autodiff<Flex, C> {
    fn tuned_conv(
        input: FloatTensor<Self>,
        weight: FloatTensor<Self>,
        bias: Maybe<Self>,
        residual: Maybe<Self>,
        shape: Conv,
        relu: bool,
        packed: PackedOnce,
    ) -> FloatTensor<Self> {
        let (input, input_node) = input.into_parts();
        let (weight, weight_node) = weight.into_parts();
        let input = contiguous(input);
        let weight = contiguous(weight);
        let (bias, bias_node) = optional_parts!(bias, weight);
        let (residual, residual_node) = optional_parts!(residual, weight);
        let output = Flex::tuned_conv(input.clone(), weight.clone(), bias, residual, shape, relu, packed);
        let state = (input, weight, relu.then(|| output.clone()), shape);
        record!(ConvBackward, [input_node, weight_node, bias_node, residual_node], state, output)
    }

    fn tuned_blend(input: FloatTensor<Self>, blend: Arc<Blend>) -> FloatTensor<Self> {
        let (input, node) = input.into_parts();
        let state = (blend.clone(), input.shape()[0]);
        record!(BlendBackward, [node], state, Flex::tuned_blend(input, blend))
    }

    fn tuned_batch_norm(
        input: FloatTensor<Self>,
        scale: FloatTensor<Self>,
        shift: FloatTensor<Self>,
        residual: Maybe<Self>,
        relu: bool,
    ) -> (FloatTensor<Self>, FloatTensor<Self>, FloatTensor<Self>) {
        let (input, input_node) = input.into_parts();
        let (scale, scale_node) = scale.into_parts();
        let (shift, shift_node) = shift.into_parts();
        let (residual, residual_node) = optional_parts!(residual, shift);
        let input = contiguous(input);
        let scale = contiguous(scale);
        let (output, mean, variance) = Flex::tuned_batch_norm(input.clone(), scale.clone(), shift, residual, relu);
        let batch = Statistics { mean: slice(&mean).to_vec(), variance: slice(&variance).to_vec() };
        let state = NormState { input, output: relu.then(|| output.clone()), scale, batch };
        let output = record!(NormBackward, [input_node, scale_node, shift_node, residual_node], state, output);
        (output, Self::from_inner(mean), Self::from_inner(variance))
    }

    fn tuned_batch_norm_pooled(
        input: FloatTensor<Self>,
        scale: FloatTensor<Self>,
        shift: FloatTensor<Self>,
        window: Window,
    ) -> (FloatTensor<Self>, FloatTensor<Self>, FloatTensor<Self>) {
        let [(input, input_node), (scale, scale_node), (shift, shift_node)] =
            [input, scale, shift].map(|tensor| tensor.into_parts());
        let [input, scale, shift] = [input, scale, shift].map(contiguous);
        let (output, batch, argmax) = kernels::batch_norm_pooled(window, slice(&input), slice(&scale), slice(&shift));
        let output = from_values(output, window.out_shape(window.channels));
        let [mean, variance] =
            [&batch.mean, &batch.variance].map(|all| Self::from_inner(from_values(all.clone(), scale.shape())));
        let state = (NormState { input, output: Some(output.clone()), scale, batch }, window, Arc::new(argmax));
        (record!(NormPoolBackward, [input_node, scale_node, shift_node], state, output), mean, variance)
    }

    fn tuned_max_pool(input: FloatTensor<Self>, window: Window) -> FloatTensor<Self> {
        let (input, node) = input.into_parts();
        let (output, argmax) = kernels::max_pool_with_argmax(window, slice(&contiguous(input)));
        record!(
            PoolBackward,
            [node],
            (window, Arc::new(argmax)),
            from_values(output, window.out_shape(window.channels))
        )
    }

    fn tuned_prelu(input: FloatTensor<Self>, slope: FloatTensor<Self>) -> FloatTensor<Self> {
        let (input, input_node) = input.into_parts();
        let (slope, slope_node) = slope.into_parts();
        let state = (contiguous(input), into_values(slope.clone())[0]);
        let output = Flex::tuned_prelu(state.0.clone(), slope);
        record!(PreluBackward, [input_node, slope_node], state, output)
    }

    fn tuned_adamw(
        gradient: FloatTensor<Self>,
        values: FloatTensor<Self>,
        mean: FloatTensor<Self>,
        square: FloatTensor<Self>,
        update: AdamW,
    ) -> (FloatTensor<Self>, FloatTensor<Self>, FloatTensor<Self>) {
        let [gradient, values, mean, square] = [gradient, values, mean, square].map(Self::inner);
        <[FlexTensor; 3]>::from(Flex::tuned_adamw(gradient, values, mean, square, update)).map(Self::from_inner).into()
    }
}

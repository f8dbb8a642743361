//! Between logits and probabilities.

pub(crate) fn sigmoid(logit: f32) -> f32 {
    1. / (1. + (-logit).exp())
}

pub(crate) fn logit(probability: f32) -> f32 {
    (probability / (1. - probability)).ln()
}

//! Reviewing results.

//! What a results folder holds, as a table.

mod catalogue;
mod entry;
mod rows;

pub use catalogue::Catalogue;
pub use entry::{Entry, MitosisResult};
pub use rows::{AnnotationRow, Row, RowStatus, Summary};

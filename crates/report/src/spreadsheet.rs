//! Tables that are safe to open in a spreadsheet.

use anyhow::Result;
use serde::Serialize;

/// A spreadsheet would run text that starts like a formula, so such text gets an apostrophe.
pub fn as_text(text: &str) -> String {
    if text.trim_start().starts_with(['=', '+', '-', '@']) { format!("'{text}") } else { text.into() }
}

/// A CSV file with every cell made safe, and a header even without rows. No number in the rows may be negative.
pub(crate) fn table<Row: Serialize + Default>(rows: &[Row]) -> Result<Vec<u8>> {
    let mut raw = csv::Writer::from_writer(Vec::new());
    raw.serialize(Row::default())?;
    rows.iter().try_for_each(|row| raw.serialize(row))?;
    let raw = raw.into_inner()?;
    let mut reader = csv::Reader::from_reader(&raw[..]);
    let mut safe = csv::Writer::from_writer(Vec::new());
    safe.write_record(reader.headers()?)?;
    for record in reader.records().skip(1) {
        safe.write_record(record?.iter().map(as_text))?;
    }
    Ok(safe.into_inner()?)
}

//! Tables as people and spreadsheets save them.

use std::path::{Path, PathBuf};

use anyhow::{Context, Result, anyhow, bail, ensure};

use crate::names::{as_on_disk, extension, fold};

const SEPARATORS: [u8; 4] = *b",;\t|";
/// How far down the header may stand, below titles and notes.
const HEADER_WITHIN: usize = 30;
/// What R, pandas and spreadsheets write for an empty cell.
const MISSING: [&str; 5] = ["NA", "N/A", "#N/A", "<NA>", "NaN"];

pub(crate) struct Table {
    pub path: PathBuf,
    /// The names of the columns as [`plain`] gives them, and as the file has them.
    header: Vec<String>,
    titles: Vec<String>,
    /// Where commas are decimal signs, points may be separating thousands.
    has_decimal_commas: bool,
    rows: Vec<(u64, Vec<String>)>,
}

/// The error of a table without the columns asked for.
#[derive(Debug)]
pub(crate) struct NoHeader(String);

impl std::fmt::Display for NoHeader {
    fn fmt(&self, formatter: &mut std::fmt::Formatter) -> std::fmt::Result {
        self.0.fmt(formatter)
    }
}

pub(crate) struct Row<'a> {
    table: &'a Table,
    line: u64,
    cells: &'a [String],
}

pub(crate) fn is_table(path: &Path) -> bool {
    ["csv", "tsv"].contains(&&*extension(path))
}

/// A word without its case, spaces or punctuation.
pub(crate) fn plain(word: &str) -> String {
    fold(word).chars().filter(|letter| letter.is_alphanumeric()).collect()
}

pub(crate) fn read_text(path: &Path) -> Result<String> {
    let bytes = whyslide_store::read(path)?;
    let (text, _, malformed) = encoding_rs::UTF_8.decode(&bytes);
    ensure!(!malformed, "{} is not UTF-8 text: save it as UTF-8 (in a spreadsheet, \"CSV UTF-8\")", path.display());
    // The CSV reader would count a line that ends in CRLF only once the next has begun.
    Ok(text.replace("\r\n", "\n"))
}

/// A number with a decimal point or comma, unless the comma could be separating thousands.
pub(crate) fn parse_number(name: &str, text: &str) -> Result<f64> {
    ensure_no_thousands(name, text, ',')?;
    let number = without_thousands(text).replace(',', ".").parse().ok().filter(|number: &f64| number.is_finite());
    number.with_context(|| format!("{name} is \"{text}\", which is not a plain number"))
}

/// Fails if `sign` could be either a decimal sign or a separator of thousands.
fn ensure_no_thousands(name: &str, text: &str, sign: char) -> Result<()> {
    if let Some((whole, fraction)) = text.split_once(sign)
        && fraction.len() == 3
        && (1..=3).contains(&whole.len())
        && whole != "0"
    {
        bail!(
            "{name} is \"{text}\", which could be read two ways: write {whole}{fraction} or {whole}{sign}{fraction}0"
        );
    }
    Ok(())
}

fn has_decimal_comma(cell: &str) -> bool {
    cell.split_once(',')
        .is_some_and(|(whole, fraction)| whole.parse::<f64>().is_ok() && fraction.parse::<u64>().is_ok())
}

/// "1 400", "1.400,25" and "1,400.25" can be read in only one way, so their separators of thousands are dropped.
fn without_thousands(text: &str) -> String {
    let (whole, fraction) = text.split_at(text.rfind(['.', ',']).unwrap_or(text.len()));
    let is_separator = |letter: char| letter.is_whitespace() || ".,'".contains(letter) && !fraction.starts_with(letter);
    let is_grouped = whole.split(is_separator).skip(1).all(|group| group.len() == 3);
    if is_grouped { whole.replace(is_separator, "") + fraction } else { text.into() }
}

fn records(text: &str, separator: u8) -> impl Iterator<Item = (u64, Vec<String>)> {
    let reader =
        csv::ReaderBuilder::new().delimiter(separator).has_headers(false).flexible(true).from_reader(text.as_bytes());
    let cells =
        |record: &csv::StringRecord| record.iter().map(|cell| cell.trim().trim_matches('"').to_owned()).collect();
    // Reading from a string with any number of cells cannot fail.
    let rows = reader
        .into_records()
        .flatten()
        .map(move |record| (record.position().map_or(0, csv::Position::line), cells(&record)));
    rows.filter(|(_, cells): &(u64, Vec<String>)| cells.iter().any(|cell| !cell.is_empty()))
}

/// Whether a row begins as the sum under a table does: "Total", "Grand total:" or "Total (n = 12)".
fn is_total(cells: &[String]) -> bool {
    let heading = cells.iter().find(|cell| !cell.is_empty()).and_then(|cell| cell.split([':', '(', '=']).next());
    heading.is_some_and(|heading| ["total", "totals", "grandtotal", "sum"].contains(&&*plain(heading)))
}

impl Table {
    /// The header is the first row that names all the `required` columns, under whichever separator does so.
    pub fn read(path: &Path, required: &[&str]) -> Result<Self> {
        Ok(Self::read_any(path, &[required])?.0)
    }

    /// As [`Table::read`], for the first of several sets of columns that the table has. Also gives that set.
    pub fn read_any<'a>(path: &Path, choices: &[&'a [&'a str]]) -> Result<(Self, &'a [&'a str])> {
        let text = read_text(path)?;
        for separator in SEPARATORS {
            let mut rows = records(&text, separator);
            let mut headers = rows
                .by_ref()
                .take(HEADER_WITHIN)
                .map(|(_, cells)| (cells.iter().map(|cell| plain(cell)).collect::<Vec<_>>(), cells));
            let chosen = |names: &[String]| {
                choices.iter().find(|required| required.iter().all(|column| names.iter().any(|name| name == column)))
            };
            let Some((required, header, titles)) =
                headers.find_map(|(names, titles)| Some((*chosen(&names)?, names, titles)))
            else {
                continue;
            };
            // Joined files repeat their header.
            let mut rows: Vec<_> =
                rows.filter(|(_, cells)| !cells.iter().map(|cell| plain(cell)).eq(header.iter().cloned())).collect();
            rows.pop_if(|(_, cells)| is_total(cells));
            let has_decimal_commas =
                separator != b',' && rows.iter().flat_map(|(_, cells)| cells).any(|cell| has_decimal_comma(cell));
            return Ok((Self { path: path.into(), header, titles, has_decimal_commas, rows }.checked()?, required));
        }
        let choices: Vec<String> = choices.iter().rev().map(|required| required.join(", ")).collect();
        bail!(NoHeader(format!("{} has no header row with the columns {}", path.display(), choices.join("; or "))))
    }

    /// The first of these columns that the table has.
    pub fn first_of<'a>(&self, names: &[&'a str]) -> Result<Option<&'a str>> {
        names.iter().find_map(|&name| self.column(name).map(|found| found.map(|_| name)).transpose()).transpose()
    }

    fn checked(self) -> Result<Self> {
        for row in self.rows() {
            if row.cells.iter().skip(self.header.len()).any(|cell| !cell.is_empty()) {
                return Err(row.error(
                    "it has more cells than the header; is a decimal comma or a comma in a name unquoted?".to_owned(),
                ));
            }
        }
        Ok(self)
    }

    /// Fails when a column is there twice, since either could be meant.
    pub fn column(&self, name: &str) -> Result<Option<usize>> {
        let mut found = (0..self.header.len()).filter(|&index| self.header[index] == name);
        let first = found.next();
        ensure!(found.next().is_none(), "{} has two columns named {name}", self.path.display());
        Ok(first)
    }

    /// A column's name as the user knows it.
    fn title<'a>(&'a self, column: &'a str) -> &'a str {
        self.header.iter().position(|name| name == column).map_or(column, |index| &self.titles[index])
    }

    pub fn folder(&self) -> &Path {
        self.path.parent().unwrap_or(Path::new(""))
    }

    pub fn rows(&self) -> impl Iterator<Item = Row<'_>> {
        self.rows.iter().map(|(line, cells)| Row { table: self, line: *line, cells })
    }
}

/// Text or an error, as [`Row::error`] takes them.
pub(crate) trait Cause {
    fn into_error(self) -> anyhow::Error;
}

impl Cause for String {
    fn into_error(self) -> anyhow::Error {
        anyhow!(self)
    }
}

impl Cause for anyhow::Error {
    fn into_error(self) -> anyhow::Error {
        self
    }
}

impl Row<'_> {
    /// The file and the line.
    pub fn place(&self) -> String {
        format!("{}, line {}", self.table.path.display(), self.line)
    }

    /// Puts the place before a cause, which is text or an error. An error keeps its type.
    pub fn error<C: Cause>(&self, cause: C) -> anyhow::Error {
        cause.into_error().context(self.place())
    }

    fn cell(&self, column: &str) -> Result<Option<&str>> {
        let cell = self.table.column(column)?.and_then(|index| self.cells.get(index));
        Ok(cell.map(String::as_str).filter(|cell| !cell.is_empty()))
    }

    /// `None` for a cell that is empty or says so, and for a missing column.
    pub fn optional(&self, column: &str) -> Result<Option<&str>> {
        Ok(self.cell(column)?.filter(|cell| !MISSING.iter().any(|word| word.eq_ignore_ascii_case(cell))))
    }

    pub fn text(&self, column: &str) -> Result<&str> {
        self.cell(column)?.ok_or_else(|| self.error(format!("{} is empty", self.table.title(column))))
    }

    pub fn number(&self, column: &str) -> Result<f64> {
        let title = self.table.title(column);
        let text = self.text(column)?;
        if self.table.has_decimal_commas {
            ensure_no_thousands(title, text, '.').map_err(|cause| self.error(cause))?;
        }
        parse_number(title, text).map_err(|cause| self.error(cause))
    }

    /// A yes or a no, or `None` for an empty cell or a missing column.
    pub fn flag(&self, column: &str) -> Result<Option<bool>> {
        let Some(text) = self.optional(column)? else { return Ok(None) };
        match text.to_lowercase().as_str() {
            "1" | "1.0" | "1,0" | "true" | "yes" => Ok(Some(true)),
            "0" | "0.0" | "0,0" | "false" | "no" => Ok(Some(false)),
            _ => Err(self.error(format!("{column} is \"{text}\": write 1 or 0, true or false, or yes or no"))),
        }
    }

    /// A path relative to the table's folder, with either kind of slash.
    pub fn path(&self, column: &str) -> Result<PathBuf> {
        Ok(as_on_disk(self.table.folder().join(self.text(column)?.replace('\\', "/")).components().collect()))
    }
}

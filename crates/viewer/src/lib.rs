//! The server and page in which results are reviewed.

// What the server sends. Places are in full-resolution pixels.

type Point = { x: number; y: number };
type Frame = Point & { width: number; height: number };
type Outline = [number, number][];
type Label = "mitosis" | "non-mitosis" | null;
/** Called, borderline, accepted, rejected, or outside the region. */
type State = "c" | "b" | "a" | "r" | "o";
type Missing = { missing: string };
/** A figure of the model's, or without a score a place that a person marked. */
type Cell = Point & { index: number; score: number | null };

interface Row {
  image: string;
  folder: string;
  path: string;
  status: "ok" | "stale" | "pending" | "updating" | "failed";
  /** Why its count should be made again. */
  stale: string | null;
  error: string | null;
  warning: string | null;
  model: string | null;
  region_model: string | null;
  mitoses: number | null;
  hotspot_count: number | null;
  tissue_mm2: number | null;
  positive_share: number | null;
  reviewers: string | null;
  reviewed_mitoses: number | null;
  reviewed_hotspot_count: number | null;
  reviewed_hotspot_share: number | null;
  reviewed_hotspot_overtaken: boolean | null;
  reviewed_in_region: boolean | null;
}

interface Waiting {
  path: string;
  image: string;
  read?: { width: number; height: number; mpp: number | null };
  unreadable?: string;
  failure: string | null;
}

interface Detection {
  running: boolean;
  stopped: boolean;
  images: string[];
  stage: string;
  share: number;
  seconds_left: number | null;
  error: string | null;
}

type Catalogue = { rows: Row[]; waiting: Waiting[]; detection: Detection; warnings: string[] };
type Viewer = { results: string; reviewer: string; model: string };

interface About {
  name: string;
  identity: { image: string; painted: boolean; width: number; height: number; mpp: Point | null };
  revision: string;
  available: boolean;
  unreadable: string | null;
  last_seen: string;
  stale: string | null;
  has_mitoses: boolean;
  has_regions: boolean;
}

interface Figures {
  version: string;
  record: {
    mpp: Point;
    width: number;
    height: number;
    warning: string | null;
    region: string | null;
    settings: { threshold: number; floor: number; area_mm2: number };
  };
  tissue_step: [number, number];
  figures: [number, number, number][];
}

interface Count {
  model: number;
  reviewed: number;
  calls: number;
  checked: number;
  share_reviewed: number;
  tissue_mm2: number;
}

interface Shown {
  revision: string;
  version: string;
  states: string;
  others: [number, number][];
  tally: {
    threshold: number;
    in_region: boolean;
    whole: Count;
    hotspot: Count;
    window: Frame;
    pinned: boolean;
    overtaken_by: { window: Frame; count: number } | null;
  };
  density: { side: number; squares: [number, number, number][]; highest: number };
  regions: Outline[];
  searched: Outline[];
  set_aside: number;
  entry: number | null;
}

type Change =
  | { change: "decide"; at: Point; label: Label }
  | { change: "note"; at: Point; text: string }
  | { change: "threshold"; value: number }
  | { change: "region" | "searched"; outline: Outline }
  | { change: "pin" | "clear_regions" | "clear_searched" }
  | { change: "undo"; entry: number };

type Source = { image: string; fingerprint: string; at: Point };
type Example = { prototype: number; id: string; score: number; weight: number; share: number; label: Label };
type Card = {
  extent: number;
  estimate: number | null;
  atypical: number | null;
  doubt: string | null;
  examples: Example[];
};
type Explanation = { card: Card; origins: Source[]; library: string };
type Mark = { label: Label; who: string | null; when: string | null; note: string };
type Why = { mark: Mark | null; explanation: Explanation | Missing };
type FadeMap = { extent: number; columns: number; support: number[] };

interface RegionLayer {
  record: {
    classes: [string, string];
    verdict: string | null;
    positive_share: number;
    positive_mm2: number | null;
    warning: string | null;
    settings: { rule: { threshold: number }; sweep: { direction: string; measure: string; summary: string } };
  };
  step: [number, number];
  ramp: [number, number];
}

type Patch = { at: Point; score: number; marked: boolean; levels: number[]; others: number[][] };
type PatchAnswer = { patch: Patch; shape: number[] | Missing };

type Fidelity = { candidates: number; r2: number | null; median_rs: number | null; size: number; uncovered: number };
type Comparison = { before: Fidelity; after: Fidelity; dropped: string[]; idle: string[] };
type Edits = { remove: string[]; relabel: [string, Label][]; promote: [string, Point][] };

interface Surveyed {
  id: string;
  origin: Source;
  label: Label;
  decision: Label;
  score: number;
  supports: boolean;
  conflict: boolean;
  reach: number;
  uses: number;
}

type Survey = { library: string; images: number; fidelity: Fidelity; prototypes: Surveyed[] };
type ExportedDataset = { fields: number; crops: number; mitoses: number; non_mitoses: number; failed: string[] };

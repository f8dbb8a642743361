//! How many marked mitoses a model reaches, at what cost in false calls, and where it loses the others.

use serde::Serialize;

/// The false calls per mm² at which recall is usually quoted.
const FROC_RATES: [f64; 7] = [1., 2., 4., 8., 16., 32., 64.];

/// Where the marked mitoses ended up. Each is in exactly one of the first five counts.
#[derive(Clone, Debug, Default, Serialize)]
pub struct MarkOutcomes {
    /// In a place that was not taken for tissue.
    pub outside_tissue: usize,
    /// The finder proposed nothing within reach. A detector without a finder has none of these.
    pub not_proposed: usize,
    /// Scored under the floor, or dropped for a better candidate close by.
    pub under_floor: usize,
    pub borderline: usize,
    pub called: usize,
    /// All that a reviewer would look at, on a mark or not.
    pub candidates: usize,
}

impl MarkOutcomes {
    /// The shares of the marks, and the length of the list in that much tissue. `None` without marks or tissue.
    pub fn describe(&self, tissue_mm2: f64) -> Option<String> {
        let marks = self.outside_tissue + self.not_proposed + self.under_floor + self.borderline + self.called;
        let share = |count: usize| format!("{:.1}%", 100. * count as f64 / marks as f64);
        (marks > 0 && tissue_mm2 > 0.).then(|| {
            format!(
                "The list has {:.0} candidates per mm², and holds {} of the {marks} marks: {} called and {} \
                 borderline. Lost: {} outside the tissue, {} by the finder, {} under the floor.",
                self.candidates as f64 / tissue_mm2,
                share(self.called + self.borderline),
                share(self.called),
                share(self.borderline),
                share(self.outside_tissue),
                share(self.not_proposed),
                share(self.under_floor),
            )
        })
    }
}

/// The free-response ROC curve: false calls per mm² and recall, from the highest score down to the floor.
#[derive(Clone, Debug, Default, Serialize)]
pub struct Froc(pub Vec<(f64, f64)>);

impl Froc {
    /// The best recall with at most this many false calls per mm².
    fn recall_at(&self, rate: f64) -> f64 {
        self.0.iter().take_while(|point| point.0 <= rate).last().map_or(0., |point| point.1)
    }

    /// Recall at the usual rates. `None` if there is no curve.
    pub fn describe(&self) -> Option<String> {
        let each = FROC_RATES.map(|rate| format!("{:.2} at {rate}", self.recall_at(rate)));
        (!self.0.is_empty()).then(|| format!("Recall by false calls per mm² (FROC): {}.", each.join(", ")))
    }
}

#[test]
fn recall_is_that_of_the_last_point_within_the_rate() {
    let froc = Froc(vec![(1.5, 0.), (1.5, 0.25), (4., 0.25), (4., 0.5), (9., 0.75)]);
    assert_eq!([1., 2., 4., 8., 64.].map(|rate| froc.recall_at(rate)), [0., 0.25, 0.5, 0.5, 0.75]);
}

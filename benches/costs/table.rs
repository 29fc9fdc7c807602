//! Samples, and the table of their medians.

#[derive(Clone, Default)]
pub struct Samples(pub Vec<f64>);

impl Samples {
    pub fn quantile(&self, share: f64) -> f64 {
        let mut sorted = self.0.clone();
        sorted.sort_by(f64::total_cmp);
        sorted[((sorted.len() - 1) as f64 * share).round() as usize]
    }

    pub fn median(&self) -> f64 {
        self.quantile(0.5)
    }

    /// Divides round by round, so that noise that affected both samples cancels out.
    pub fn over(&self, other: &Self) -> Self {
        Self(self.0.iter().zip(&other.0).map(|(a, b)| a / b).collect())
    }
}

impl From<f64> for Samples {
    fn from(value: f64) -> Self {
        Self(vec![value])
    }
}

pub enum Target {
    None,
    AtMost(f64),
    AtLeast(f64),
}

#[derive(Default)]
pub struct Table(Vec<[String; 5]>);

impl Table {
    pub fn add(&mut self, measure: &str, samples: &Samples, unit: &str, target: Target) {
        let show = |value: f64| {
            format!(
                "{value:.*}",
                if value >= 100.0 {
                    0
                } else if value >= 10.0 {
                    1
                } else {
                    2
                }
            )
        };
        let (median, verdict) = (
            samples.median(),
            |holds: bool| if holds { "holds" } else { "MISSED" },
        );
        let (required, verdict) = match target {
            Target::None => (String::new(), ""),
            Target::AtMost(most) => (format!("at most {most}{unit}"), verdict(median <= most)),
            Target::AtLeast(least) => (format!("at least {least}{unit}"), verdict(median >= least)),
        };
        let spread = if samples.0.len() > 1 {
            format!(
                "{} to {}",
                show(samples.quantile(0.0)),
                show(samples.quantile(1.0))
            )
        } else {
            String::new()
        };
        let row = [
            measure.into(),
            format!("{}{unit}", show(median)),
            spread,
            required,
            verdict.into(),
        ];
        eprintln!("  {}", row.join("  "));
        self.0.push(row);
    }

    pub fn print(&self) {
        let mut table = comfy_table::Table::new();
        table
            .load_style(comfy_table::presets::ASCII_MARKDOWN)
            .set_header(["measure", "median", "spread", "required", ""])
            .add_rows(&self.0);
        println!("{table}");
        if self.0.iter().any(|row| row[4] == "MISSED") {
            println!("Some requirements were missed.");
        }
    }
}

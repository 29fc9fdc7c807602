//! The webhook's metrics.

use std::time::Duration;

use prometheus_client::metrics::counter::Counter;
use prometheus_client::metrics::family::Family;
use prometheus_client::metrics::gauge::Gauge;
use prometheus_client::metrics::histogram::Histogram;
use prometheus_client::registry::Registry;

use super::paths::Route;
use crate::fit::{Severity, Verdict, checks};

type WebhookLabels<const N: usize> = [(&'static str, &'static str); N];

pub struct WebhookMetrics {
    reviews: Family<WebhookLabels<2>, Counter>,
    findings: Family<WebhookLabels<2>, Counter>,
    durations: [Histogram; 3],
    pub policy_errors: Counter,
    pub certificate_expiry: Gauge,
}

impl WebhookMetrics {
    pub fn new(registry: &mut Registry) -> Self {
        let durations: Family<WebhookLabels<1>, Histogram, fn() -> Histogram> =
            Family::new_with_constructor(|| {
                Histogram::new([
                    0.000_05, 0.000_1, 0.000_25, 0.000_5, 0.001, 0.005, 0.025, 0.1, 0.5, 1.0, 2.5,
                ])
            });
        let metrics = Self {
            reviews: Family::default(),
            findings: Family::default(),
            durations: Route::ALL
                .map(|route| durations.get_or_create_owned(&[("route", route.path())])),
            policy_errors: Counter::default(),
            certificate_expiry: Gauge::default(),
        };
        // A series that first appears at 1 shows no increase, so a lone denial would be on no graph.
        for check in checks::names() {
            for severity in [Severity::Deny, Severity::WouldDeny, Severity::Warn] {
                drop(
                    metrics
                        .findings
                        .get_or_create(&[("check", check), ("verdict", severity.name())]),
                );
            }
        }
        registry.register(
            "reviews",
            "Admission reviews, by route and verdict",
            metrics.reviews.clone(),
        );
        registry.register(
            "findings",
            "Findings, by check and verdict",
            metrics.findings.clone(),
        );
        registry.register(
            "review_duration_seconds",
            "Time from a review's last byte to its answer",
            durations,
        );
        registry.register(
            "policy_errors",
            "Versions of the policy ConfigMap that could not be used",
            metrics.policy_errors.clone(),
        );
        registry.register(
            "certificate_expiry_timestamp_seconds",
            "When the served certificate expires",
            metrics.certificate_expiry.clone(),
        );
        metrics
    }

    /// `route` is `None` if the caller lacks the secret.
    pub fn count(&self, route: Option<Route>, verdict: &'static str) {
        self.reviews
            .get_or_create(&[
                ("route", route.map_or("unknown", Route::path)),
                ("verdict", verdict),
            ])
            .inc();
    }

    pub fn time(&self, route: Route, took: Duration) {
        self.durations[route as usize].observe(took.as_secs_f64());
    }

    pub fn count_findings(&self, verdict: &Verdict) {
        for ruling in &verdict.rulings {
            self.findings
                .get_or_create(&[
                    ("check", ruling.found.check.name),
                    ("verdict", ruling.severity.name()),
                ])
                .inc();
        }
    }
}

//! The chart and the image, on a real kubelet, under the faults that make webhooks break clusters.

mod bare;
mod certificates;
mod faults;
mod lifecycle;
mod site;
mod tenants;
mod upgrade;

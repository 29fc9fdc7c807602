//! Promises about what happens after admission, on a real kubelet. Plimsoll runs beside the cluster,
//! under the chart's service accounts; the install tier runs it inside.

mod alerts;
mod causes;
mod doomed;
mod drains;
mod good;
mod helm;
mod impacts;
mod release;
mod stage;
mod tools;
mod way_back;

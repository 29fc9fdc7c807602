//! The arithmetic of requests and limits. `demand` works out the pod that the API server would create from a template,
//! after LimitRanges and overhead, and `quota` works out what ResourceQuotas charge for that pod.

pub mod demand;
pub mod held_pod;
pub mod quota;

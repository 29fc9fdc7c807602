//! The Events that diagnosis reads.

use crate::cache::kind::{Resource, Scope, Watched};
use crate::model::k8s::event::{Event, EventObject};

pub struct Events;

impl Watched for Events {
    const RESOURCE: Resource = Resource::new("v1", "Event", "events", Scope::WorkloadNamespace);
    type Object = EventObject;
    type Row = Event;

    fn trim(object: EventObject) -> Option<Event> {
        object.trim()
    }
}

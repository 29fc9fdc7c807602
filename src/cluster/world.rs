//! Everything that `diagnose` needs to know: controllers, pods and events, joined by ownership.

mod index;

use std::collections::HashSet;
use std::sync::Arc;

use jiff::Timestamp;
use parking_lot::Mutex;

use self::index::Index;
use super::api::{Api, Query};
use super::feed::Feed;
use super::resource::{self, Resource};
use super::rows;
use super::table::{Listener, Sink, Table};
use super::views::Views;
use crate::diagnose::nodes::AbsentNode;
use crate::diagnose::{self, Assessment, Context, PodGroup};
use crate::fit;
use crate::model::Str;
use crate::model::node::NodeClaim;
use crate::model::pod::Pod;
use crate::model::workload::{Kind, Workload};
use crate::policy::Growth;

type Update<T> = fn(&mut Index, Option<&Arc<T>>, Option<&Arc<T>>);

pub struct World {
    pub views: Arc<Views>,
    pub pods: Arc<Table<Pod>>,
    pub controllers: Vec<(Kind, Arc<Table<Workload>>)>,
    claims: Arc<Table<NodeClaim>>,
    pub feeds: Vec<Feed>,
    index: Arc<Mutex<Index>>,
}

impl World {
    /// `on_pod` hears of each pod that is new, changed or gone.
    pub fn new(
        views: Arc<Views>,
        scope: &str,
        on_pod: impl Fn(&Arc<Pod>) + Send + Sync + 'static,
    ) -> Arc<Self> {
        fn into<T: 'static>(index: &Arc<Mutex<Index>>, apply: Update<T>) -> Listener<T> {
            let index = index.clone();
            Box::new(move |old, new| apply(&mut index.lock(), old, new))
        }
        let index = Arc::new(Mutex::new(Index::default()));
        let index_pod = into(&index, Index::pod);
        let pods = Table::new(
            rows::pod(),
            Box::new(move |old, new| {
                index_pod(old, new);
                new.or(old).into_iter().for_each(&on_pod);
            }),
        );
        let kinds = Kind::built_in().filter(|kind| !matches!(kind, Kind::Pod | Kind::CronJob));
        let controllers: Vec<_> = kinds
            .map(|kind| {
                (
                    kind,
                    Table::new(rows::controller(kind), into(&index, Index::controller)),
                )
            })
            .collect();
        let claims = Table::new(rows::whole(), Box::new(|_, _| {}));
        let others: [(Query, Arc<dyn Sink>); 3] = [
            (Query::all(resource::PODS, scope), pods.clone()),
            (
                Query::all(resource::EVENTS, scope),
                Table::new(rows::event(), into(&index, Index::event)),
            ),
            (Query::all(resource::NODE_CLAIMS, ""), claims.clone()),
        ];
        let of_controllers = controllers.iter().map(|(kind, table)| {
            (
                Query::all(Resource::of(*kind), scope),
                table.clone() as Arc<dyn Sink>,
            )
        });
        let feeds = of_controllers
            .chain(others)
            .map(|(query, sink)| Feed { query, sink })
            .collect();
        Arc::new(Self {
            views,
            pods,
            controllers,
            claims,
            feeds,
            index,
        })
    }

    pub fn start(&self, api: &Api) {
        self.views.start(api);
        self.feeds.iter().for_each(|feed| feed.spawn(api));
    }

    pub fn all_feeds(&self) -> impl Iterator<Item = &Feed> {
        self.feeds.iter().chain(&self.views.feeds)
    }

    /// Whether all that may be read has been.
    pub fn is_settled(&self) -> bool {
        self.all_feeds().all(Feed::is_settled)
            && (self.views.capacity().is_some() || !self.views.nodes.health.is_filled())
    }

    pub fn controller(&self, kind: Kind, namespace: &str, name: &str) -> Option<Arc<Workload>> {
        self.controllers
            .iter()
            .find(|(of, _)| *of == kind)?
            .1
            .get(namespace, name)
    }

    /// The uids of the units that something has happened to since the last call.
    pub fn take_changed(&self) -> HashSet<Str> {
        self.index.lock().take_changed()
    }

    pub fn unit_uids(&self) -> HashSet<Str> {
        self.index.lock().unit_uids()
    }

    pub fn unit(&self, uid: &str) -> Option<PodGroup> {
        self.index.lock().unit(uid, Timestamp::now())
    }

    /// Whether a uid that gives no unit yet may give one with no further change.
    pub fn is_pending(&self, uid: &str) -> bool {
        self.index.lock().is_pending(uid)
    }

    /// A pod on its own, whatever controls it.
    pub fn unit_of_pod(pod: Arc<Pod>) -> PodGroup {
        index::lone(pod)
    }

    pub fn absent_nodes(&self) -> Vec<AbsentNode> {
        let (timeout, now) = (self.views.policy().nodes.join_timeout, Timestamp::now());
        let nodes = self
            .views
            .nodes
            .filter(|node| node.silent)
            .into_iter()
            .filter_map(|node| AbsentNode::of_node(&node, timeout, now));
        nodes
            .chain(
                self.claims
                    .all()
                    .iter()
                    .filter_map(|claim| AbsentNode::of_claim(claim, timeout, now)),
            )
            .collect()
    }

    pub fn assess(&self, unit: &PodGroup, absent_nodes: &[AbsentNode]) -> Assessment {
        let policy = self.views.policy();
        let has_autoscaler = self
            .views
            .capacity()
            .is_some_and(|capacity| capacity.can_grow());
        let context = Context {
            events: &|uid| self.index.lock().events(uid),
            judge: &|workload| fit::judge(workload, None, &self.views.around(workload), &policy),
            can_grow: policy.capacity.growth == Growth::Elastic
                || (policy.capacity.growth == Growth::Auto && has_autoscaler),
            absent_nodes,
            join_timeout: policy.nodes.join_timeout,
            now: Timestamp::now(),
        };
        diagnose::assess(unit, &context)
    }
}

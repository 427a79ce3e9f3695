//! Chooses what of the flow is drawn, and in which order.

use std::cmp::Reverse;
use std::collections::{BTreeMap, HashMap, HashSet};

use weir_model::{Flow, FlowEndpoint, FlowSubscription, Publishing};

use crate::format;

/// In each column. More cannot be read.
const MOST_ENDPOINTS: usize = 12;
const MOST_TYPES: usize = 16;

pub(super) struct Graph<'a> {
    pub focus: Option<&'a str>,
    pub publishers: Vec<Publisher<'a>>,
    pub types: Vec<Type<'a>>,
    pub endpoints: Vec<&'a FlowEndpoint>,
    pub publishing: Vec<&'a Publishing>,
    pub subscriptions: Vec<&'a FlowSubscription>,
    left_out: [(usize, &'static str); 3],
}

pub(super) struct Publisher<'a> {
    pub id: Option<&'a str>,
    pub per_minute: i64,
}

#[derive(Default)]
pub(super) struct Type<'a> {
    pub id: &'a str,
    pub per_minute: i64,
    pub has_subscriber: bool,
    has_failures: bool,
}

impl<'a> Graph<'a> {
    /// With a focus: what that endpoint gets and from whom, and what it publishes and to whom.
    pub fn of(flow: &'a Flow, focus: Option<&'a str>) -> Self {
        let is_focus = |id: Option<&str>| focus.is_none() || id == focus;
        let got = HashSet::<&String>::from_iter(
            flow.subscriptions.iter().filter(|it| is_focus(Some(&it.endpoint_id))).map(|it| &it.event_type_id),
        );
        let given = HashSet::<&String>::from_iter(
            flow.publishing.iter().filter(|it| is_focus(it.publisher.as_deref())).map(|it| &it.event_type_id),
        );
        let mut publishing = Vec::from_iter(&flow.publishing);
        publishing.retain(|it| is_focus(it.publisher.as_deref()) || got.contains(&it.event_type_id));
        let mut subscriptions = Vec::from_iter(&flow.subscriptions);
        subscriptions.retain(|it| is_focus(Some(&it.endpoint_id)) || given.contains(&it.event_type_id));

        let subscribers = HashSet::<&String>::from_iter(subscriptions.iter().map(|it| &it.endpoint_id));
        let mut endpoints = Vec::from_iter(flow.endpoints.iter().filter(|it| subscribers.contains(&it.id)));
        endpoints.sort_by_key(|it| Some(&*it.id) != focus);
        let endpoints_left_out = keep(&mut endpoints, MOST_ENDPOINTS);

        let mut types = types(&publishing, &subscriptions, &endpoints);
        let types_left_out = keep(&mut types, MOST_TYPES);
        let is_drawn = |event_type: &str| types.iter().any(|it| it.id == event_type);
        publishing.retain(|it| is_drawn(&it.event_type_id));
        subscriptions
            .retain(|it| is_drawn(&it.event_type_id) && endpoints.iter().any(|drawn| drawn.id == it.endpoint_id));

        let mut publishers = publishers(&publishing, focus);
        let publishers_left_out = keep(&mut publishers, MOST_ENDPOINTS);
        publishing.retain(|it| publishers.iter().any(|drawn| drawn.id == it.publisher.as_deref()));

        let left_out = [(endpoints_left_out, "endpoint"), (types_left_out, "type"), (publishers_left_out, "publisher")];
        let mut graph = Self { focus, publishers, types, endpoints, publishing, subscriptions, left_out };
        graph.untangle();
        graph
    }

    pub fn left_out(&self) -> Option<String> {
        let some = self.left_out.iter().filter(|(count, _)| *count > 0);
        let counts = some
            .map(|(count, noun)| format::count(*count as i64, noun))
            .reduce(|one, other| format!("{one}, {other}"))?;
        Some(format!("Trouble and the busiest are drawn first. Left out: {counts}."))
    }

    /// Puts each node near the middle of its neighbours, which crosses few lines. Names settle ties, so it stands still.
    fn untangle(&mut self) {
        self.endpoints.sort_by_key(|it| &it.id);
        self.types.sort_by_key(|it| it.id);
        self.publishers.sort_by_key(|it| it.id);
        let endpoint_places = places(self.endpoints.iter().map(|it| &*it.id));
        self.types.sort_by_cached_key(|node| {
            let own = self.subscriptions.iter().filter(|it| it.event_type_id == node.id);
            middle(own.filter_map(|it| endpoint_places.get(&*it.endpoint_id)))
        });
        let type_places = places(self.types.iter().map(|it| it.id));
        self.endpoints.sort_by_cached_key(|node| {
            let own = self.subscriptions.iter().filter(|it| it.endpoint_id == node.id);
            middle(own.filter_map(|it| type_places.get(&*it.event_type_id)))
        });
        self.publishers.sort_by_cached_key(|node| {
            let own = self.publishing.iter().filter(|it| it.publisher.as_deref() == node.id);
            middle(own.filter_map(|it| type_places.get(&*it.event_type_id)))
        });
    }
}

/// Those that reach one of these endpoints, or nobody. The most telling come first.
fn types<'a>(
    publishing: &[&'a Publishing],
    subscriptions: &[&'a FlowSubscription],
    endpoints: &[&FlowEndpoint],
) -> Vec<Type<'a>> {
    let drawn = HashSet::<&String>::from_iter(endpoints.iter().map(|it| &it.id));
    let mut all = BTreeMap::<&str, Type>::new();
    let mut reached = HashSet::<&str>::new();
    for it in publishing {
        all.entry(&it.event_type_id).or_default().per_minute += it.per_minute;
    }
    for it in subscriptions {
        let node = all.entry(&it.event_type_id).or_default();
        node.has_subscriber = true;
        if drawn.contains(&it.endpoint_id) {
            node.has_failures |= it.failed > 0;
            reached.insert(&it.event_type_id);
        }
    }
    let named = all.into_iter().map(|(id, node)| Type { id, ..node });
    let mut types = Vec::from_iter(named.filter(|it| reached.contains(it.id) || !it.has_subscriber));
    types.sort_by_key(|it| Reverse((it.has_failures, it.per_minute.checked_ilog10())));
    types
}

/// The busiest first.
fn publishers<'a>(publishing: &[&'a Publishing], focus: Option<&str>) -> Vec<Publisher<'a>> {
    let mut rates = BTreeMap::<Option<&str>, i64>::new();
    publishing.iter().for_each(|it| *rates.entry(it.publisher.as_deref()).or_default() += it.per_minute);
    let mut publishers = Vec::from_iter(rates.into_iter().map(|(id, per_minute)| Publisher { id, per_minute }));
    publishers.sort_by_key(|it| Reverse((focus.is_some() && it.id == focus, it.per_minute.checked_ilog10())));
    publishers
}

/// Returns how many it has dropped.
fn keep<T>(nodes: &mut Vec<T>, most: usize) -> usize {
    nodes.drain(most.min(nodes.len())..).count()
}

fn places<'a>(ids: impl Iterator<Item = &'a str>) -> HashMap<&'a str, usize> {
    ids.zip(0..).collect()
}

/// In hundredths. A node without neighbours goes last.
fn middle<'a>(places: impl Iterator<Item = &'a usize>) -> usize {
    let places = Vec::from_iter(places);
    (100 * places.iter().copied().sum::<usize>()).checked_div(places.len()).unwrap_or(usize::MAX)
}

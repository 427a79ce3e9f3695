//! The in-memory copy of the messages and sessions that a commit group has locked. Commands change this copy, and the
//! difference is then written to the database.

use std::collections::BTreeMap;

use foldhash::HashMap;
use weir_common::error::Result;
use weir_common::ids::new_id;
use weir_model::life_cycle::{self, Command, Effect, State};
use weir_model::{EndpointId, HistoryKind, MessageId, Status, Timestamp};

use super::messages::{ErrorTexts, NewMessage, TextColumns};
use super::rows::RowWrites;
use super::sessions::LockedSession;
use super::side_effects::SideEffects;
use super::total_changes::TotalChanges;
use super::{Actor, ChangeDetails, Session, SessionKey, StoredMessage};
use crate::catalog::Routing;
use crate::signals::Stage;
use crate::sql::errors;
use crate::statistics::Throughput;

/// The locked messages and sessions, each with its original and its current state.
pub(super) struct WorkingSet<'a> {
    pub now: Timestamp,
    /// Keyed by `seq`. Entries are boxed because the map would otherwise move kilobytes on every insert.
    messages: BTreeMap<i64, Box<Entry<'a>>>,
    sessions: HashMap<SessionKey, LockedSession>,
    /// For each session, in order, the deferred messages that were loaded or that joined in this transaction. As many
    /// are loaded as the commands can promote, so a newly joined message is never promoted ahead of an unloaded one.
    deferred_by_session: HashMap<SessionKey, Vec<i64>>,
    pub side_effects: SideEffects<'a>,
    pub throughput: Throughput,
    /// The attempts that have ended, or `None` if traces are not exported.
    pub ended_attempts: Option<Vec<Stage>>,
}

struct Entry<'a> {
    /// `None` for a new message.
    before: Option<StoredMessage>,
    current: StoredMessage,
    texts: TextColumns<'a>,
}

/// A life-cycle command, with who issued it and the details to store about it.
#[derive(Clone, Copy)]
pub(super) struct AttributedCommand<'a, 'c> {
    pub command: &'c Command,
    pub by: &'a Actor,
    pub details: &'a ChangeDetails,
}

impl<'c> AttributedCommand<'_, 'c> {
    pub fn by_weir(command: &'c Command) -> Self {
        Self { command, by: &Actor::Weir, details: &ChangeDetails::None }
    }
}

impl<'a> WorkingSet<'a> {
    pub fn new(now: Timestamp, is_traced: bool) -> Self {
        Self {
            now,
            messages: BTreeMap::new(),
            sessions: HashMap::default(),
            deferred_by_session: HashMap::default(),
            side_effects: SideEffects::new(now),
            throughput: Throughput::default(),
            ended_attempts: is_traced.then(Vec::new),
        }
    }

    pub fn message(&self, seq: i64) -> Option<&StoredMessage> {
        self.messages.get(&seq).map(|entry| &entry.current)
    }

    /// The message as it was loaded, before any command changed it.
    pub fn original(&self, seq: i64) -> Option<&StoredMessage> {
        self.messages.get(&seq)?.before.as_ref()
    }

    /// Adds a loaded message, unless it is already present: the copy in memory is newer than the database's.
    pub fn add_message(&mut self, stored: StoredMessage) {
        let slot = self.messages.entry(stored.seq);
        slot.or_insert_with(|| {
            Box::new(Entry { before: Some(stored.clone()), current: stored, texts: TextColumns::default() })
        });
    }

    pub fn add_deferred(&mut self, stored: StoredMessage) {
        self.deferred_by_session.entry(stored.session_key()).or_default().push(stored.seq);
        self.add_message(stored);
    }

    pub fn add_session(&mut self, key: SessionKey, session: LockedSession) {
        self.sessions.entry(key).or_insert(session);
    }

    pub fn session(&self, key: &SessionKey) -> Option<&Session> {
        self.sessions.get(key)?.current.as_ref()
    }

    /// Creates a message, which is unrouted until [`Self::assign_endpoint`] is called.
    pub fn create(&mut self, seq: i64, seed: &NewMessage<'_>) {
        let current = StoredMessage::unrouted(seq, seed, self.now);
        self.messages.insert(seq, Box::new(Entry { before: None, current, texts: TextColumns::default() }));
    }

    /// Assigns an unrouted message to `endpoint`. It joins the end of its session, or is scheduled if it is not yet
    /// due.
    pub fn assign_endpoint(&mut self, seq: i64, endpoint: &EndpointId) -> Result<()> {
        let message = &mut self.messages.get_mut(&seq).ok_or_else(errors::not_locked)?.current;
        endpoint.clone_into(&mut message.endpoint_id);
        self.throughput.count_published(endpoint);
        match message.deliver_at.filter(|at| *at > self.now) {
            Some(at) => self.apply(seq, AttributedCommand::by_weir(&Command::Schedule { at })).map(drop),
            None => self.join_session(seq),
        }
    }

    fn join_session(&mut self, seq: i64) -> Result<()> {
        let message = &mut self.messages.get_mut(&seq).ok_or_else(errors::not_locked)?.current;
        // If a scheduled message is released early, its waiting time counts from this moment.
        message.deliver_at = message.deliver_at.map(|at| at.min(self.now));
        let key = message.session_key();
        let locked = self.sessions.get_mut(&key).ok_or_else(errors::not_locked)?;
        let command = match &mut locked.current {
            Some(session) => {
                session.waiting += 1;
                session.last_place += 1;
                self.deferred_by_session.entry(key).or_default().push(seq);
                Command::Follow { place: session.last_place }
            }
            None => {
                locked.current = Some(Session::led_by(&message.event_id));
                Command::Lead
            }
        };
        self.apply(seq, AttributedCommand::by_weir(&command)).map(drop)
    }

    /// Applies a life-cycle command to a message. Returns false if the message's state does not allow the command.
    pub fn apply(&mut self, seq: i64, act: AttributedCommand<'a, '_>) -> Result<bool> {
        let entry = self.messages.get_mut(&seq).ok_or_else(errors::not_locked)?;
        let life = entry.current.life();
        let Some(step) = life_cycle::step(&life, act.command, self.now) else { return Ok(false) };

        if step.effects.contains(&Effect::RetakeSession) {
            let locked = self.sessions.get_mut(&entry.current.session_key()).ok_or_else(errors::not_locked)?;
            if locked.current.is_some() {
                return Ok(false);
            }
            locked.current = Some(Session::led_by(&entry.current.event_id));
        }
        // A new message is claimed and failed only when it is imported, and then no agent has had it.
        if entry.before.is_some() {
            let message = &entry.current;
            self.throughput.count_step(
                &message.endpoint_id,
                message.first_wait_began(),
                &life.state,
                act.command,
                &step.next.state,
                self.now,
            );
            if let Some(ended) = &mut self.ended_attempts {
                ended.extend(Stage::process(&entry.current, act.command, &step.next.state, self.now));
            }
        }
        let joins = step.effects.contains(&Effect::JoinSession);
        let leaves = step.effects.contains(&Effect::LeaveSession);
        for effect in step.effects {
            match effect {
                Effect::Record(kind) => self.side_effects.record_history(&entry.current, kind, act.by, act.details),
                Effect::NewId => entry.current.message_id = MessageId::from(new_id()),
                Effect::ClearError => entry.texts.error = Some(ErrorTexts::default()),
                Effect::SetError => {
                    let ChangeDetails::Failure(failure) = act.details else { continue };
                    entry.texts.error = Some(ErrorTexts {
                        error_type: failure.error_type.as_deref(),
                        error_text: Some(&failure.error_text),
                        is_retryable: !act.command.is_permanent_failure(),
                    });
                    self.side_effects.reindex(seq);
                    if let Some(group) = step.next.state.group() {
                        self.side_effects.join_group(group, &entry.current, failure);
                    }
                }
                Effect::Announce(outcome, watchers) => {
                    self.side_effects.record_move(watchers.group.as_ref(), step.next.state.group());
                    self.side_effects.count_job_outcome(&entry.current, &step.next.state, act.details, &watchers);
                    self.side_effects.count_outcome(&entry.current, outcome, watchers);
                }
                Effect::RetractSentBack(watchers) => self.side_effects.retract_sent_back(watchers),
                Effect::JoinSession | Effect::RetakeSession | Effect::LeaveSession => {}
            }
        }
        if let ChangeDetails::Edit { payload, .. } = act.details {
            entry.texts.edit = Some(payload);
            entry.current.is_edited = true;
            self.side_effects.reindex(seq);
        }
        if let (ChangeDetails::Failure(failure), Some(_)) = (act.details, step.next.state.group()) {
            entry.current.cause_id = Some(failure.cause_id.clone());
        }
        self.side_effects.record_move(life.state.group(), step.next.state.group());

        let changes_group = life.state.group() != step.next.state.group();
        entry.current.set_life(step.next, self.now);
        if joins {
            self.join_session(seq)?;
        } else if leaves || changes_group {
            let key = entry.current.session_key();
            let locked = self.sessions.get_mut(&key).ok_or_else(errors::not_locked)?;
            let session = locked.current.as_mut().ok_or_else(errors::not_locked)?;
            if matches!(life.state, State::Deferred { .. }) {
                session.waiting -= 1;
            } else {
                session.group_id = entry.current.group_id.clone();
                if leaves {
                    self.promote_next(&key)?;
                }
            }
        }
        Ok(true)
    }

    /// Replaces a resolved leader with the session's next deferred message, or ends the session if there is none.
    fn promote_next(&mut self, key: &SessionKey) -> Result<()> {
        let locked = self.sessions.get_mut(key).ok_or_else(errors::not_locked)?;
        let Some(session) = locked.current.as_mut().filter(|session| session.waiting > 0) else {
            locked.current = None;
            return Ok(());
        };
        let deferred = self.deferred_by_session.get(key).into_iter().flatten().filter_map(|seq| self.messages.get(seq));
        let next = deferred.map(|entry| &entry.current).find(|message| message.status == Status::Deferred);
        let next = next.ok_or_else(errors::not_locked)?;
        session.waiting -= 1;
        session.leader_event_id.clone_from(&next.event_id);
        self.apply(next.seq, AttributedCommand::by_weir(&Command::Lead)).map(drop)
    }

    /// Derives the failure groups' counts and the signals from the changes that the commands have made.
    pub fn tally(&mut self, routing: &Routing) {
        for entry in self.messages.values() {
            self.side_effects.tally_message(entry.before.as_ref(), &entry.current, routing);
        }
        for locked in self.sessions.values() {
            self.side_effects.tally_session(locked.before(), locked.current.as_ref());
        }
    }

    /// Adds the row writes that save the working set's changes.
    pub fn rows<'s>(&'s self, rows: &mut RowWrites<'s>) {
        let mut totals = TotalChanges::default();
        for entry in self.messages.values() {
            totals.count(entry.before.as_ref(), &entry.current);
            match &entry.before {
                None => entry.current.insert(&entry.texts, rows),
                Some(before) => entry.current.update(before, &entry.texts, rows),
            }
        }
        for (key, locked) in &self.sessions {
            locked.save(key, rows);
        }
        totals.rows(rows);
        self.side_effects.rows(rows);
    }
}

impl ChangeDetails {
    /// A plain completion needs no history, since the message's own row says the same.
    pub(super) fn is_worth_recording(&self, kind: HistoryKind) -> bool {
        kind != HistoryKind::Completed || matches!(self, Self::Result(_))
    }
}

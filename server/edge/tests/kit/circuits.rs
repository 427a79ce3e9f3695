use std::time::Duration;

use weir_edge::{CircuitCounts, CircuitLimits, Circuits, Clock};

/// A dropped circuit, as the model keeps it.
struct Retained {
    token: String,
    user: &'static str,
    until: Duration,
}

#[test]
fn the_counts_follow_a_model_through_any_order_of_events() {
    for seed in 0..200 {
        let mut random = fastrand::Rng::with_seed(seed);
        let clock = Clock::manual();
        let limits = CircuitLimits {
            max_active: 5,
            max_per_user: 3,
            max_retained: random.usize(..4),
            retention: Duration::from_secs(10),
        };
        let circuits = Circuits::new(limits, clock.clone());
        let mut open = Vec::new();
        let mut retained = Vec::<Retained>::new();
        let mut tokens = vec![String::new()];
        for _ in 0..200 {
            match random.u8(..6) {
                0..3 => {
                    let user = *random.choice(&["a", "b", "c"]).unwrap();
                    let token = tokens[tokens.len().saturating_sub(random.usize(1..4))].clone();
                    let has_room = open.len() < 5 && open.iter().filter(|(holder, _)| *holder == user).count() < 3;
                    let opened = circuits.open(user, user, Some(&token));
                    assert_eq!(opened.is_ok(), has_room, "seed {seed}");
                    if let Ok(slot) = opened {
                        let kept = retained.extract_if(.., |kept| kept.token == token && kept.user == user).next();
                        assert_eq!(slot.resumed, kept.is_some(), "seed {seed}");
                        open.push((user, slot));
                    }
                }
                3 if !open.is_empty() => {
                    let (_, slot) = open.swap_remove(random.usize(..open.len()));
                    slot.close();
                }
                4 if !open.is_empty() => {
                    let (user, slot) = open.swap_remove(random.usize(..open.len()));
                    assert!(!tokens.contains(&slot.token));
                    tokens.push(slot.token.clone());
                    let until = clock.elapsed() + limits.retention;
                    retained.push(Retained { token: slot.token.clone(), user, until });
                    retained.drain(..retained.len().saturating_sub(limits.max_retained));
                }
                _ => clock.advance(Duration::from_secs(random.u64(..7))),
            }
            retained.retain(|kept| kept.until > clock.elapsed());
            assert_eq!(
                circuits.counts(),
                CircuitCounts { active: open.len(), retained: retained.len() },
                "seed {seed}"
            );
        }
    }
}

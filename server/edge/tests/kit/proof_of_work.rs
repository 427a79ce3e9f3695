use std::time::Duration;

use weir_edge::{Clock, ProofOfWork, Work};

fn seller(clock: &Clock) -> ProofOfWork {
    ProofOfWork::new(b"key", 1.0, clock.clone())
}

fn bits(challenge: &str) -> u32 {
    challenge.split('.').nth(1).unwrap().parse().unwrap()
}

fn solutions(challenge: &str) -> impl Iterator<Item = String> {
    let zeros = |text: &String| {
        let digest = ring::digest::digest(&ring::digest::SHA256, text.as_bytes());
        u64::from_be_bytes(*digest.as_ref().first_chunk().unwrap()).leading_zeros()
    };
    let wanted = bits(challenge);
    (0..).map(move |n| format!("{challenge}.{n}")).filter(move |text| zeros(text) >= wanted)
}

#[test]
fn a_solution_buys_one_hash_and_a_few_pages() {
    let seller = seller(&Clock::manual());
    let solution = solutions(&seller.challenge()).next().unwrap();
    let passed = |work| (0..20).filter(|_| seller.spend(&solution, work)).count();
    assert_eq!([passed(Work::Hash), passed(Work::Render)], [1, 8]);
}

#[test]
fn what_is_not_a_solution_buys_nothing() {
    let seller = seller(&Clock::manual());
    let challenge = seller.challenge();
    let made_easier = solutions(&challenge.replace(".15.", ".1.")).next().unwrap();
    let anothers = solutions(&ProofOfWork::new(b"other", 1.0, Clock::manual()).challenge()).next().unwrap();
    let right = solutions(&challenge).next().unwrap();
    let wrong = if right.ends_with(".0") { format!("{challenge}.1") } else { format!("{challenge}.0") };
    for text in [&made_easier, &anothers, &wrong, &challenge, ""] {
        assert!(!seller.spend(text, Work::Render), "{text}");
    }
}

#[test]
fn a_solution_that_has_been_forgotten_cannot_be_used_again() {
    let clock = Clock::manual();
    let seller = seller(&clock);
    let first = solutions(&seller.challenge()).next().unwrap();
    assert!(seller.spend(&first, Work::Hash));
    clock.advance(Duration::from_secs(300));
    assert!(seller.spend(&solutions(&seller.challenge()).next().unwrap(), Work::Hash));
    assert!(!seller.spend(&first, Work::Hash));
}

#[test]
fn the_price_rises_with_sales_even_for_an_old_challenge_and_falls_again() {
    let clock = Clock::manual();
    let seller = seller(&clock);
    let cheap = seller.challenge();
    assert_eq!(solutions(&cheap).take_while(|solution| seller.spend(solution, Work::Hash)).count(), 8);
    assert_eq!(bits(&seller.challenge()), bits(&cheap) + 2);
    clock.advance(Duration::from_secs(8));
    assert_eq!(bits(&seller.challenge()), bits(&cheap));
}

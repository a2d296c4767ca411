//! One whole expiry between any two steps of another. Chance seldom finds a window that is one call wide.

use std::pin::pin;

use calve_fake::{FakeTable, Step};
use fastrand::Rng;
use futures::executor::block_on;

use crate::support::*;

#[test]
fn an_expiry_with_grace_can_overtake_another_at_any_step() {
    let mut overtaken = 0;
    for seed in 0..40 {
        overtaken += (1..).take_while(|steps| overtake(seed, *steps)).count();
    }
    assert!(overtaken > 500, "{overtaken}");
}

/// False once the first expiry takes fewer than `steps`.
fn overtake(seed: u64, mut steps: usize) -> bool {
    let (fake, mut rng) = (FakeTable::with_seed(seed), Rng::with_seed(seed));
    (0..8).for_each(|_| Step::random(rng.u64(..)).apply(&fake));
    let mut ids = fake.snapshot_ids();
    ids.retain(|id| fake.metadata().refs().values().all(|head| head.snapshot_id != *id));
    rng.shuffle(&mut ids);
    let [first, second, ..] = ids[..] else { return false };

    let mut slow = pin!(run_expiry(wire(&fake), only(&[first])));
    let is_time = || {
        steps -= 1;
        steps == 0
    };
    if !crash_when(slow.as_mut(), is_time) {
        return false;
    }
    let mut options = only(&[second]);
    options.grace = HOUR;
    expire(&fake, &options).unwrap();
    block_on(slow).unwrap();
    assert_eq!(fake.damage(&[second]), None, "the simulation failed with seed {seed}");

    fake.advance(2 * HOUR);
    resume(&fake);
    assert_clean(&fake);
    true
}

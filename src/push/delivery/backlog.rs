//! Empties a lane's part of the outbox.

use std::time::Instant;

use super::courier::{Courier, Setback};
use crate::encode::otlp::Graft;
use crate::model::Millis;
use crate::push::client::{REQUEST_BYTES, Rejection};
use crate::push::packing::{PARCEL_SPAN, decompressed};
use crate::storage::{Fate, Loss, Parcel, Problem, Queued};
use crate::{lock, now};

/// How long a subagent's spans wait for the result of the call that launched it, which may take as long as it does.
const WAIT_FOR_PARENT: Millis = 2 * 3_600_000;

/// Half of what Prometheus takes behind its newest sample.
const OLD: Millis = 30 * 60_000;

/// About what fills a request once it is decompressed.
const READ_BYTES: usize = REQUEST_BYTES / 4;

/// Sends until nothing is left, or until the deadline. Returns whether nothing is left.
pub fn send(courier: &mut Courier, deadline: Instant) -> Result<bool, Setback> {
    let mut after = 0;
    loop {
        let page = lock(&courier.desk.state).queued(courier.client.lane(), after, READ_BYTES);
        let page = page.map_err(|problem| courier.cannot_read(&problem))?;
        let Some(last) = page.last() else { return Ok(true) };
        after = last.id;

        let mut parcels = Vec::new();
        for queued in page {
            let id = queued.id;
            let ready = unpack(courier, queued).map_err(|problem| courier.cannot_read(&problem))?;
            parcels.extend(ready.map(|parcel| (id, parcel)));
        }
        // A session's own parcels are in order of time already.
        parcels.sort_by_key(|(_, parcel)| parcel.time);
        send_parcels(courier, &parcels)?;
        courier.settle();
        if !parcels.is_empty() && Instant::now() >= deadline {
            return Ok(false);
        }
    }
}

/// Whether what is next in line would be refused after a fresh sample, or soon would be.
pub fn is_old(courier: &Courier) -> bool {
    let next = lock(&courier.desk.state).queued(courier.client.lane(), 0, 1);
    next.is_ok_and(|next| next.iter().any(|queued| now() - queued.parcel.time > OLD))
}

/// The parcel, if it is to be sent now.
fn unpack(courier: &mut Courier, Queued { id, since, parcel }: Queued) -> Result<Option<Parcel>, Problem> {
    if courier.receipts.fates.contains_key(&id) {
        return Ok(None);
    }
    let mut graft = None;
    if let Some(subagent) = &parcel.subagent {
        let state = lock(&courier.desk.state);
        graft = Graft::find(subagent, |subagent| state.launch_of(subagent))?;
        if !graft.as_ref().is_some_and(|graft| graft.is_rooted) && (0..WAIT_FOR_PARENT).contains(&(now() - since)) {
            return Ok(None);
        }
    }
    let parcel = decompressed(parcel).and_then(|mut parcel| {
        graft.map_or(Ok(()), |graft| graft.apply(courier.client.lane().signal, &mut parcel)).ok().map(|()| parcel)
    });
    if parcel.is_none() {
        tracing::error!("pushing {}: dropped a parcel that is damaged in the state", courier.client.endpoint);
        courier.receipts.fates.insert(id, Fate::Dropped(Loss::Rejected));
    }
    Ok(parcel)
}

fn send_parcels(courier: &mut Courier, parcels: &[(i64, Parcel)]) -> Result<(), Setback> {
    let (Some((_, first)), Some((_, last))) = (parcels.first(), parcels.last()) else { return Ok(()) };
    let bodies: Vec<_> = parcels.iter().map(|(_, parcel)| &parcel.body[..]).collect();
    let can_split = parcels.len() > 1;
    if can_split && bodies.iter().map(|body| body.len()).sum::<usize>() > 2 * REQUEST_BYTES {
        return send_halves(courier, parcels);
    }
    match courier.send(&bodies.concat(), first.time..=last.time)? {
        Ok(mut left) => {
            for (id, parcel) in parcels {
                let rejected = left.min(parcel.items);
                left -= rejected;
                courier.receipts.fates.insert(*id, Fate::Sent { rejected });
            }
        }
        // A server refuses all for the sake of one, so the others get requests without it.
        Err(rejection)
            if can_split
                && matches!(rejection.cause, Rejection::InTheFuture | Rejection::Invalid | Rejection::TooLarge) =>
        {
            return send_halves(courier, parcels);
        }
        Err(rejection)
            if rejection.cause == Rejection::TooOld && last.time / PARCEL_SPAN > first.time / PARCEL_SPAN =>
        {
            return send_halves(courier, parcels);
        }
        Err(rejection) => {
            let fate = courier.give_up(rejection, parcels.iter().map(|(_, parcel)| parcel.items).sum());
            courier.receipts.fates.extend(parcels.iter().map(|(id, _)| (*id, fate)));
        }
    }
    Ok(())
}

fn send_halves(courier: &mut Courier, parcels: &[(i64, Parcel)]) -> Result<(), Setback> {
    let (earlier, later) = parcels.split_at(parcels.len() / 2);
    send_parcels(courier, earlier)?;
    send_parcels(courier, later)
}

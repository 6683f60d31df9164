//! Writes the page of `/metrics`, a few series at a time. With thousands of services, the whole page
//! would delay a wake, and a few readers who never finish would take all the memory.

use bytes::Bytes;
use futures_util::{Stream, stream};
use prometheus::{TextEncoder, proto::MetricFamily};
use std::{
    cell::RefCell,
    io,
    rc::{Rc, Weak},
};

const SERIES_PER_PIECE: usize = 50;
/// Each scrape has a copy of the registry's series. One more ends the oldest.
const MAX_SCRAPES: usize = 4;

/// What a scrape has yet to send, unless it has been ended.
type Unsent = RefCell<Option<Box<dyn Iterator<Item = MetricFamily>>>>;

thread_local! {
    /// The scrapes that are under way, oldest first. All admin ports share the bound.
    static SCRAPES: RefCell<Vec<Weak<Unsent>>> = RefCell::default();
}

/// The page. It ends in an error if it is cut short, so that nobody takes a part for the whole.
pub(super) fn start() -> impl Stream<Item = io::Result<Bytes>> {
    make_room();
    let pieces = prometheus::gather().into_iter().flat_map(split);
    let pieces = pieces.chain(elasti_actors::service_metrics());
    let unsent: Rc<Unsent> = Rc::new(RefCell::new(Some(Box::new(pieces))));
    SCRAPES.with_borrow_mut(|scrapes| scrapes.push(Rc::downgrade(&unsent)));

    stream::try_unfold((unsent, String::new()), async |(unsent, last_name)| {
        tokio::task::yield_now().await;
        let piece = match &mut *unsent.borrow_mut() {
            Some(pieces) => pieces.find(|piece| !piece.get_metric().is_empty()),
            None => return Err(io::Error::other("later scrapes have taken its place")),
        };
        let Some(piece) = piece else { return Ok(None) };
        let name = piece.name().to_owned();
        let text = TextEncoder::new()
            .encode_to_string(&[piece])
            .map_err(io::Error::other)?;
        // HELP and TYPE may stand only once for each family.
        let repeated = if name == last_name { 2 } else { 0 };
        let text: String = text.split_inclusive('\n').skip(repeated).collect();
        Ok(Some((text.into(), (unsent, name))))
    })
}

fn make_room() {
    SCRAPES.with_borrow_mut(|scrapes| {
        scrapes.retain(|scrape| scrape.strong_count() > 0);
        if scrapes.len() >= MAX_SCRAPES
            && let Some(oldest) = scrapes.remove(0).upgrade()
        {
            oldest.take();
        }
    });
}

fn split(mut family: MetricFamily) -> impl Iterator<Item = MetricFamily> {
    let mut series = family.take_metric().into_iter().peekable();
    std::iter::from_fn(move || {
        series.peek()?;
        let mut piece = family.clone();
        piece.set_metric(series.by_ref().take(SERIES_PER_PIECE).collect());
        Some(piece)
    })
}

#[cfg(test)]
mod tests {
    use super::*;
    use futures_util::TryStreamExt;

    #[tokio::test]
    async fn readers_who_stall_are_ended_and_the_latest_gets_the_whole_page_in_small_pieces() {
        let calls = elasti_watch::metrics::counters("calls", "Calls.", &["service"]);
        for service in 0..1000 {
            calls.with_label_values(&[service.to_string()]).inc();
        }
        let mut scrapes: Vec<_> = (0..=MAX_SCRAPES).map(|_| start()).collect();
        assert!(scrapes.remove(0).try_collect::<Vec<_>>().await.is_err());

        let pieces: Vec<_> = scrapes.remove(0).try_collect().await.unwrap();
        assert!(pieces.iter().all(|piece| piece.len() < 2000));
        let page = String::from_utf8(pieces.concat()).unwrap();
        assert_eq!(page.matches("\ncalls{").count(), 1000);
        assert_eq!(page.matches("# TYPE calls ").count(), 1);
    }
}

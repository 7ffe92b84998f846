//! Any bytes as each message that a member or a stranger can send, and what is then done with it.

#![no_main]

use std::io;

use compeer_protocol::{
    Article, ShortKey,
    keeping::{Inventory, Outline, Question},
    mesh::{Greeting, Hello, Notice, Request, Response, Trade, WholeChunk, decode},
    pyramid::{Cell, Item, Tally},
    reconcile::{Holdings, Memory, Puller, Responder, Salt, Step, Tuning},
};

struct Empty;

impl Holdings for Empty {
    fn tally(&self, _: Cell) -> io::Result<Tally> {
        Ok(Tally::default())
    }

    fn children(&self, _: Cell) -> io::Result<Vec<(Cell, Tally)>> {
        Ok(Vec::new())
    }

    fn items(&self, _: Cell) -> io::Result<Vec<Item>> {
        Ok(Vec::new())
    }

    fn has(&self, _: Cell, _: Item) -> io::Result<bool> {
        Ok(false)
    }
}

impl Memory for Empty {
    fn knows(&self, _: ShortKey) -> io::Result<bool> {
        Ok(false)
    }

    fn settled(&self, _: Cell) -> io::Result<Option<Tally>> {
        Ok(None)
    }
}

libfuzzer_sys::fuzz_target!(|bytes: &[u8]| {
    let (salt, tuning) = (Salt([0; 8]), Tuning::default());
    if let Ok(Hello::Member(chain, _)) = decode(bytes) {
        _ = (chain.verify(), chain.scope(), chain.steps());
    }
    _ = (
        decode::<Question>(bytes).map(|question| question.is_modest()),
        decode::<Outline>(bytes).map(|outline| outline.to_record()),
    );
    _ = decode(bytes).map(|update| Inventory::default().apply(update));
    _ = (decode::<Greeting>(bytes), decode::<Trade>(bytes), decode::<Notice>(bytes).map(|notice| notice.is_genuine()));
    match decode(bytes) {
        Ok(Request::Ask(asks)) => _ = Responder::new(salt, tuning).answer(&Empty, &asks),
        Ok(Request::Fetch(wants)) => _ = Responder::new(salt, tuning).resolve(&wants),
        Err(_) => {}
    }
    for WholeChunk { content, .. } in WholeChunk::decode_all(bytes, 100).unwrap_or_default() {
        for unpacked in content.unpack(1000).unwrap_or_default() {
            _ = Article::parse_unpacked(unpacked);
        }
    }
    let mut puller = Puller::new(salt, tuning);
    for response in decode::<Vec<Response>>(bytes).unwrap_or_default() {
        let goes_on = match response {
            Response::Answers(answers) => {
                matches!(puller.poll(&Empty), Ok(Step::Ask(_))) && puller.handle_answers(&Empty, answers).is_ok()
            }
            Response::Batch(batch) => batch.unpack(1000).is_ok(),
            _ => true,
        };
        if !goes_on {
            break;
        }
    }
});

//! Asks the server whether a transaction has written, at the end of a round trip and unseen by the client.
//!
//! A transaction gets an id with its first change, whichever function, view or trigger makes that.

use bytes::BytesMut;

use super::frame::Frame;

const COLUMN: &str = "retrial_transaction";
/// The id in every server's catalog of `txid_current_if_assigned`.
const FUNCTION: u32 = 3348;

/// What is still to come of the question.
#[derive(Clone, Copy, Default, PartialEq)]
pub enum Probe {
    #[default]
    Nothing,
    /// In a simple query: the description of its row, that row, and the end of its statement.
    Description,
    Row,
    End,
    /// In the extended protocol: the function's result, and the ReadyForQuery that follows it.
    Result,
    Ready,
}

impl Probe {
    /// Adds the question to `last`, which ends a round trip, and gives what to send in its place.
    pub fn ask(&mut self, last: &Frame) -> BytesMut {
        if last.kind() == b'Q' {
            *self = Self::Description;
            let sql = last.payload().strip_suffix(&[0]).unwrap_or_default();
            let question = format!("\n;SELECT pg_catalog.txid_current_if_assigned() AS {COLUMN}\0");
            return Frame::new(b'Q', &[sql, question.as_bytes()].concat()).0.into();
        }
        // A FunctionCall disturbs no prepared statement and no portal. It has no arguments, and gives text.
        *self = Self::Result;
        BytesMut::from(
            &*[Frame::new(b'F', &[&FUNCTION.to_be_bytes()[..], &[0; 6]].concat()).0, last.0.clone()].concat(),
        )
    }

    /// None if `frame` is for the client. Otherwise it is a part of the answer, which it may hold.
    pub fn hear(&mut self, frame: &Frame) -> Option<Option<bool>> {
        let has_id = |value: &[u8]| Some(!value.starts_with(&(-1_i32).to_be_bytes()));
        let answer;
        (*self, answer) = match (*self, frame.kind(), frame.payload()) {
            (Self::Description, b'T', [0, 1, name @ ..]) if name.starts_with(COLUMN.as_bytes()) => (Self::Row, None),
            (Self::Row, b'D', [_, _, value @ ..]) => (Self::End, has_id(value)),
            (Self::Result, b'V', value) => (Self::Ready, has_id(value)),
            (Self::End, b'C', _) | (Self::Ready, b'Z', _) => (Self::Nothing, None),
            // After an error the server skips the question.
            (_, b'Z', _) => {
                *self = Self::Nothing;
                return None;
            }
            _ => return None,
        };
        Some(answer)
    }
}

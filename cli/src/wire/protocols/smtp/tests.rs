use proptest::prelude::*;
use tokio::io::{AsyncReadExt, AsyncWriteExt, duplex};

use super::{mail, proxy};
use crate::wire::protocols::gate::{Wire, unrecorded};
use crate::wire::protocols::protocol::Connection;
use crate::wire::protocols::stream::Stream;

/// The code of each reply to a client that sends all this without waiting, through a pipe with this much room.
fn codes(sent: &str, room: usize) -> Vec<String> {
    let ((client, near), mut heard) = (duplex(room), String::new());
    let (mut reader, mut writer) = tokio::io::split(client);
    let connection = Connection { client: Stream::of(near), server: None, meant: None };
    let serve = proxy::serve(Wire::plain("MAIL", unrecorded()), None, connection);
    let all = async { tokio::try_join!(writer.write_all(sent.as_bytes()), reader.read_to_string(&mut heard), serve) };
    tokio::runtime::Builder::new_current_thread().build().unwrap().block_on(all).unwrap();
    heard.lines().filter(|line| line.as_bytes()[3] == b' ').map(|line| line[..3].to_owned()).collect()
}

proptest! {
    #[test]
    fn no_line_of_a_mail_is_taken_for_a_command_or_its_end(
        lines in prop::collection::vec("\\.\\.|\\.\\..|QUIT|DATA|STARTTLS|[a-z:é ]{0,9}", 0..9),
        room in 1..80_usize,
    ) {
        let text: String = lines.iter().map(|line| format!("{line}\r\n")).collect();
        let login = "EHLO app\r\nAUTH LOGIN\r\nDATA\r\nQUIT\r\n";
        let sent = format!("{login}MAIL FROM:<a@x.test>\r\nRCPT TO:<b@x.test>\r\nDATA\r\n{text}.\r\nQUIT\r\n");
        prop_assert_eq!(codes(&sent, room), ["220", "250", "334", "334", "235", "250", "250", "354", "250", "221"]);
    }

    #[test]
    fn a_reply_ends_with_its_first_line_that_has_no_dash(lines in prop::collection::vec("[a-z -]{0,9}", 1..4), rest in ".*") {
        let (last, others) = lines.split_last().unwrap();
        let reply = others.iter().map(|line| format!("250-{line}\r\n")).collect::<String>() + &format!("250 {last}\r\n");
        prop_assert_eq!(mail::reply_length(format!("{reply}{rest}").as_bytes()), Some(reply.len()));
        prop_assert_eq!(mail::reply_length(&reply.as_bytes()[..reply.len() - 1]), None);
    }
}

#[test]
fn recipients_and_folded_fields_are_read() {
    assert_eq!(mail::recipient("rcpt to:<Ann@Example.test> NOTIFY=NEVER\r\n"), "ann@example.test");
    let header = mail::header(b"Subject: Your\r\n order\r\nMessage-ID: <1>\r\n\r\nNote: no field\r\n.\r\n");
    assert_eq!(serde_json::Value::from(header), serde_json::json!({ "subject": "Your order", "message-id": "<1>" }));
}

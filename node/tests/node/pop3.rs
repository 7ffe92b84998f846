//! The POP3 server, with a client that shares no code with the node.

use crate::{
    client::Client,
    following::{follow, home},
    harness::{Node, article},
};

impl Node {
    pub(crate) fn pop3(&self, name: &str) -> Client {
        let mut client = Client::connect(self.address("pop3"));
        client.expect(&format!("USER {name}"), "+OK");
        client.expect(&format!("PASS {name} {name}"), "+OK");
        client
    }
}

#[test]
fn the_maildrop_is_what_is_unread_and_only_quit_makes_deletions_last() {
    let mut node =
        home(&[article(1, "a.b,c.d", ".One.\nMore.\n"), article(2, "c.d", "Two.\n"), article(3, "e.f", "Three.\n")]);
    node.serve_readers(&["--pop3", "127.0.0.1:0"]);
    let ansa = node.visitor("ansa");
    follow(&ansa, "a.b");
    follow(&ansa, "c.d");

    let mut client = node.pop3("ansa");
    let ids = client.list("UIDL", "+OK");
    let text = client.list("RETR 1", "+OK");
    assert!(ids.lines().count() == 2 && text.ends_with("\n\n.One.\nMore.\n"), "{ids}{text}");
    assert_eq!(client.ask("LIST 1"), format!("+OK 1 {}", text.len() + text.lines().count()));
    assert!(client.list("TOP 1 1", "+OK").ends_with("\n\n.One.\n") && client.list("TOP 1 0", "+OK").ends_with(">\n\n"));
    client.expect("DELE 1", "+OK");
    for command in ["RETR 1", "DELE 1", "RETR 0", "LIST 3", "RETR x", "USER bo", "FROB"] {
        client.expect(command, "-ERR");
    }
    drop(client);

    let mut client = node.pop3("ansa");
    assert_eq!(client.list("UIDL", "+OK"), ids);
    for command in ["DELE 2", "RSET", "DELE 1", "QUIT"] {
        client.expect(command, "+OK");
    }
    assert_eq!(node.pop3("ansa").list("UIDL", "+OK"), format!("1{}\n", &ids.lines().last().unwrap()[1..]));
    assert!(node.imap("ansa").ok("STATUS a.b (UNSEEN)").contains("UNSEEN 0") && node.count() == 3);
    assert_eq!(node.pop3("bo").ask("STAT"), "+OK 0 0");
}

#[test]
fn nothing_is_read_without_a_login_that_still_holds() {
    let mut node = home(&[]);
    assert!(node.status("listen")["pop3"].is_null());
    node.serve(&["--pop3", "127.0.0.1:0"]);
    let mut stranger = Client::connect(node.address("pop3"));
    assert!(stranger.list("CAPA", "+OK").contains("STLS\n"));
    stranger.expect("STAT", "-ERR");
    stranger.expect("USER ansa", "+OK");
    stranger.expect("PASS wrong", "-ERR [AUTH]");
    stranger.expect(&"x".repeat(600), "-ERR The command is too long");
    let mut client = node.pop3("ansa");
    node.json(&["user", "remove", "ansa"]);
    client.expect("STAT", "-ERR [AUTH]");
}

//! Posting, replying and cancelling in the web reader.

use std::thread;

use crate::{
    following::home,
    harness::{Node, article, eventually, header},
    http::{encoded, link_named},
    mock::Mock,
};

fn draft<'a>(groups: &'a str, text: &'a str) -> Vec<(&'a str, &'a str)> {
    let poster = [("author", "Änsa"), ("address", "ansa@made-up.example"), ("nonce", "1"), ("do", "post")];
    [&poster[..], &[("groups", groups), ("subject", "Tides"), ("text", text)]].concat()
}

fn original(node: &Node, own_page: &str) -> String {
    node.page(&own_page.replace("/my/post/", "/raw/")).replace("\r\n", "\n")
}

#[test]
fn a_reply_quotes_follows_followup_to_and_marks_its_parent_as_answered() {
    let parent =
        format!("Followup-To: c.d\nReferences: <0@made-up.example>\n{}", article(1, "a.b,c.d", "When?\n-- \nAnsa\n"));
    let node = home(&[parent]);
    let ansa = node.visitor("ansa");
    let form = ansa.page(&link_named(&ansa.page("/id/1@made-up.example"), "Reply"));
    assert!(
        form.contains("name=\"groups\" value=\"c.d\"") && form.contains("Ansa wrote:\n&gt; When?\n\n</textarea>"),
        "{form}"
    );

    let text = "At noon. ".repeat(20);
    let mut fields = [draft("c.d", &text), vec![("parent", "<1@made-up.example>"), ("do", "preview")]].concat();
    assert!(ansa.send("/post", &fields).body.contains("not posted yet") && node.count() == 1);
    fields.pop();
    let posted = original(&node, ansa.send("/post", &fields).location());
    assert!(posted.contains("References: <0@made-up.example>\n <1@made-up.example>\n") && posted.is_ascii());
    assert!(posted.contains("Cancel-Lock") && header(&posted, "Path").contains(".POSTED"));
    assert!(posted.split_once("\n\n").unwrap().1.lines().map(str::len).eq([71, 71, 35]), "{posted}");
    let mut mail = node.imap("ansa");
    mail.ok("SELECT c.d");
    assert_eq!(mail.ok("SEARCH ANSWERED"), "* SEARCH 1\n");
}

#[test]
fn a_double_click_posts_once_and_only_the_poster_can_cancel() {
    let node = home(&[article(1, "a.b", "One.\n")]);
    let ansa = node.visitor("ansa");
    let send = || ansa.send("/post", &draft("a.b", "Hello.")).location().to_owned();
    let [first, second] =
        thread::scope(|scope| [scope.spawn(send), scope.spawn(send)].map(|click| click.join().unwrap()));
    assert_eq!((&first, node.count()), (&second, 2));
    assert!(ansa.page("/my/posts").matches("Tides").count() == 1 && ansa.page(&first).contains("to nobody"));

    let id = header(&original(&node, &first), "Message-ID").to_owned();
    let bo = node.visitor("bo");
    assert_eq!(node.request(bo.send("/my/cancel", &[("id", &id)]).location(), &[&bo.cookie], None).status, 404);
    assert!(node.connect().ask(&format!("STAT {id}")).starts_with("223"));
    for _ in 0..2 {
        assert!(ansa.submit("/my/cancel", &[("id", &id)]).contains("Your post is cancelled"));
    }
    assert!(node.connect().ask(&format!("STAT {id}")).starts_with("430"));
    assert!(ansa.page(&send()).contains("Your post is cancelled"));
}

#[test]
fn a_refusal_or_an_ended_login_keeps_the_text() {
    let mut node = home(&[article(1, "a.b", "One.\n")]);
    node.add_user("cy", &[]);
    for (account, groups, cause) in
        [("ansa", "no.such", "none of its groups"), ("ansa", "a b!", "b! is not"), ("cy", "a.b", "may not post")]
    {
        let reply = node.visitor(account).send("/post", &draft(groups, "My <words>."));
        assert!(reply.status >= 400 && reply.body.contains(cause), "{}", reply.body);
        assert!(reply.body.contains("My &lt;words&gt;.</textarea>"));
    }
    let cookie = node.visitor("ansa").cookie;
    node.serve_readers(&[]);
    let fields = draft("a.b", "My words.");
    let with_login = |password| encoded(&[&fields[..], &[("name", "ansa"), ("password", password)]].concat());
    for form in [encoded(&fields), with_login("wrong")] {
        let reply = node.request("/post", &[&cookie], Some(&form));
        assert!(
            reply.status == 401
                && reply.body.contains("My words.</textarea>")
                && reply.body.contains("name=\"password\"")
        );
    }
    assert_eq!(node.request("/post", &["Origin: http://evil.example"], Some(&with_login("ansa ansa"))).status, 403);
    assert_eq!(node.count(), 1);
    let posted = node.request("/post", &[&cookie], Some(&with_login("ansa ansa")));
    assert!(node.request(posted.location(), &[&posted.cookie()], None).body.contains("Your post is on this node"));
}

#[test]
fn the_poster_sees_who_has_taken_a_post_and_who_has_refused_it() {
    let node = home(&[article(1, "a.b", "One.\n")]);
    let provider = |answer: &'static str| {
        Mock::start(move |command, article| {
            Some(
                if article.is_some() {
                    answer
                } else if command == "POST" {
                    "340 Go"
                } else {
                    "500 No"
                }
                .into(),
            )
        })
    };
    for (name, mock) in [("kind.example", provider("240 Taken")), ("strict.example", provider("441 Too many quotes"))] {
        node.json(&["peer", "add", name, "--to", &mock.address, "--post"]);
    }
    let ansa = node.visitor("ansa");
    let own_page = ansa.send("/post", &draft("a.b", "Hello.")).location().to_owned();
    eventually("both have answered", || {
        let page = ansa.page(&own_page);
        page.contains("kind.example</dt><dd>Has taken it") && page.contains("Has refused it: 441 Too many quotes")
    });
}

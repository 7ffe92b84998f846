//! Who may see and do what in the web reader.

use data_encoding::BASE64;

use crate::{
    harness::{Node, article},
    http::{basic, links_in},
};

const FORWARDED: &str = "X-Forwarded-For: 203.0.113.7";

fn node_with(settings: &str) -> Node {
    let mut node = Node::new();
    node.import(&[article(1, "a.b", "Write to ansa@made-up.example, number one.\n")]);
    node.configure(settings);
    node.add_user("op", &["--operator"]);
    node.add_user("bo", &[]);
    node.serve_readers(&[]);
    node
}

#[test]
fn strangers_need_a_login_unless_it_is_public_and_then_see_no_address() {
    let authors = node_with("").author_ids();
    let paths = || Node::every_path(1, &authors).into_iter().filter(|path| !path.starts_with("/part"));
    for (settings, headers) in [("", &[FORWARDED][..]), ("[readers]\nfrom = []\n", &[])] {
        let closed = node_with(settings);
        let open = node_with(&format!("{settings}[web]\npublic = true\n"));
        for path in paths() {
            assert_eq!(closed.request(&path, headers, None).status, 401, "{path}");
            let reply = open.request(&path, headers, None);
            assert!(reply.status == 200 && !reply.body.contains("ansa@"), "{path}: {}", reply.body);
        }
        assert!(open.request("/id/1@made-up.example", headers, None).body.contains("an...@made-up.example"));
        let by_tls =
            closed.request("/raw/1@made-up.example", &[FORWARDED, "X-Forwarded-Proto: https", &basic("bo")], None);
        assert!(by_tls.body.contains("ansa@made-up.example"));
        assert_eq!(closed.request("/", &[FORWARDED, &basic("bo")], None).status, 401);
        let as_cookie =
            closed.request("/edition/cur", &[&basic("bo")], None).cookie().replace("edition=cur", "session=");
        assert_eq!(closed.request("/", &[FORWARDED, &(as_cookie + &basic("bo")[15..])], None).status, 401);
        assert_eq!(closed.request("/login", &[FORWARDED], Some("name=bo&password=bo+bo")).status, 403);
    }
}

#[test]
fn no_encoding_hides_an_address_from_masking() {
    let base64 = |text: &str| BASE64.encode(text.as_bytes());
    let part = format!("Content-Transfer-Encoding: base64\n\n{}\n", base64("Write to ansa@made-up.example."));
    let printable = "Content-Transfer-Encoding: quoted-printable\n\nWrite to ansa=40made-=\nup.example.\n";
    let multipart =
        |part: &str| format!("Content-Type: multipart/mixed; boundary=b\n\n--b\n\nSee.\n--b\n{part}--b--\n");
    let enclosed = multipart(&format!("Content-Type: message/rfc822\n\nSubject: Inner\n{part}"));
    let encoded_word = format!("Organization: =?UTF-8?B?{}?=\n\nText.\n", base64("ansa@made-up.example"));
    let endings = [&part, printable, &multipart(&part), &enclosed, &encoded_word];
    let head = |n| article(n, "a.b", "").replace("ansa@", "bo@").trim_end().to_owned();
    let mut node = Node::new();
    node.import(&(1..).zip(endings).map(|(n, ending)| format!("{}\n{ending}", head(n))).collect::<Vec<_>>());
    node.configure("[web]\npublic = true\n");
    node.serve_readers(&[]);
    let paths = (1..=5).flat_map(|n| ["raw", "mbox"].map(|kind| format!("/{kind}/{n}@made-up.example")));
    for path in paths.chain(["/part/4@made-up.example".into()]) {
        let body = node.request(&path, &[FORWARDED], None).body;
        let decoded_lines = body.lines().filter_map(|line| BASE64.decode(line.as_bytes()).ok());
        let all = body.clone() + &String::from_utf8_lossy(&decoded_lines.collect::<Vec<_>>().concat());
        assert!(
            all.contains("an...@made-up.example") && !all.contains("ansa@") && !all.contains("=?UTF-8"),
            "{path}: {all}"
        );
    }
    assert!(node.page("/raw/1@made-up.example").replace("\r\n", "\n").ends_with(&part));
}

#[test]
fn only_its_own_names_are_answered() {
    let node = node_with("[web]\nhosts = [\"news.example\"]\n");
    for (host, status) in [
        ("localhost:80", 200),
        ("[::1]:1", 200),
        ("NEWS.example", 200),
        ("evil.example", 421),
        ("127.0.0.1.evil.example", 421),
    ] {
        assert_eq!(node.request("/", &[&format!("Host: {host}")], None).status, status, "{host}");
    }
}

#[test]
fn a_verdict_needs_an_operators_own_form() {
    let node = node_with("");
    let log_in = |name: &str, back: &str| {
        node.request(&format!("/login?back={back}"), &[], Some(&format!("name={name}&password={name}+{name}")))
    };
    assert!(log_in("op", "//evil.example").head.contains("location: /\r") && log_in("nobody", "/").status == 401);
    let [op, bo] = ["op", "bo"].map(|name| log_in(name, "/").cookie());
    let token = |cookie: &str| {
        node.request("/", &[cookie], None).body.split_once("name=\"token\" value=\"").unwrap().1[..64].to_owned()
    };
    let vouch = |headers: &[&str], token: &str| {
        let form = format!("verdict=vouch&article=%3C1@made-up.example%3E&token={token}");
        node.request("/operator/verdict", headers, Some(&form)).status
    };
    for path in [
        "/operator",
        "/operator/coverage",
        "/operator/coverage?members=yes",
        "/operator/purgatory",
        "/operator/verdicts",
        "/operator/outcome",
    ] {
        assert_eq!(
            [&[][..], &[&*bo], &[&*op]].map(|headers| node.request(path, headers, None).status),
            [401, 403, 200]
        );
    }
    let forged = [
        vouch(&[], &token(&op)),
        vouch(&[&bo], &token(&bo)),
        vouch(&[&op], ""),
        vouch(&[&op], &token(&bo)),
        vouch(&[&op, "Origin: http://evil.example"], &token(&op)),
        vouch(&[&op, "Sec-Fetch-Site: same-site"], &token(&op)),
    ];
    assert_eq!((forged, node.status("editions")["cur"].as_u64()), ([401, 403, 403, 403, 403, 403], Some(0)));
    assert_eq!((vouch(&[&op], &token(&op)), node.status("editions")["cur"].as_u64()), (303, Some(1)));

    node.request("/logout", &[&bo], Some(&format!("token={}", token(&bo))));
    node.json(&["user", "remove", "op"]);
    assert_eq!([op, bo].map(|cookie| node.request("/operator", &[&cookie], None).status), [401, 401]);
}

#[test]
fn a_verdict_is_named_listed_and_undone_and_a_second_click_changes_nothing() {
    let node = node_with("");
    let op = node.visitor("op");
    let ban = [("verdict", "ban"), ("article", "<1@made-up.example>")];
    assert!(op.page(&format!("/author/{}", node.author_ids()[0])).contains("value=\"ban\""));
    for _ in 0..2 {
        let page = op.submit("/operator/verdict", &ban);
        assert!(page.contains("banned the author ansa") && page.contains("Pur has lost 1 article."), "{page}");
        assert!(!page.contains("value=\"ban\""));
    }
    assert!(op.page("/operator/verdicts").contains("banned the author ansa"));
    let undone =
        op.submit("/operator/verdict", &[("verdict", "clear"), ("subject", "author ansa <ansa@made-up.example>")]);
    assert!(undone.contains("no verdict on") && undone.contains("Pur has gained 1 article."), "{undone}");
    assert_eq!(node.json(&["author", "verdicts"]), serde_json::json!([]));

    op.submit("/operator/verdict", &ban);
    let overruled = op.submit("/operator/verdict", &[("verdict", "vouch"), ban[1]]);
    let earlier = overruled.split("name=\"earlier\" value=\"").nth(1).unwrap().split('"').next().unwrap();
    let undo = [("verdict", "clear"), ("subject", "author ansa <ansa@made-up.example>")];
    let undone =
        op.submit("/operator/verdict", &[&undo[..], &[("earlier", &*earlier.replace("&quot;", "\""))]].concat());
    assert!(undone.contains("banned the author ansa"), "{undone}");
}

#[test]
fn an_ended_login_says_what_was_dropped_and_leads_back() {
    let mut node = node_with("");
    let (cookie, token) = {
        let op = node.visitor("op");
        assert!(node.request("/operator", &[&op.cookie], None).head.contains("cache-control: no-store"));
        (op.cookie, op.token)
    };
    node.serve_readers(&[]);
    let form = format!("verdict=ban&article=%3C1@made-up.example%3E&token={token}");
    let refused = node.request("/operator/verdict?back=/groups", &[&cookie], Some(&form));
    assert!(refused.status == 401 && refused.body.contains("Nothing was changed"));
    for (address, _) in links_in(&refused.body).into_iter().filter(|(address, _)| address.starts_with('/')) {
        assert!(node.request(&address, &[], None).status < 400, "{address}");
    }
    assert_eq!(node.request("/logout", &[&cookie], Some(&format!("token={token}"))).location(), "/");
    assert_eq!(node.request("/operator/verdict", &[], None).location(), "/");

    let failed = node.request("/login", &[], Some("name=op&password=wrong")).body;
    assert!(failed.contains("You are not logged in") && failed.contains("name=\"name\" value=\"op\""));
}

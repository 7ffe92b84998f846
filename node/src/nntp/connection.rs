//! Moves bytes between a [`Link`] and a [`Session`], and does the waiting that the session asks for.

use std::{io, net::IpAddr, sync::Arc, time::Duration};

use compeer_peering::{Class, Pass};
use tokio::{
    net::TcpStream,
    task::block_in_place,
    time::{Instant, sleep, sleep_until, timeout, timeout_at},
};

use super::{
    Service,
    link::{Link, SMALL_READ_BYTES},
    security::Login,
    session::{Next, Session},
};

const TARPIT: Duration = Duration::from_secs(30);
const AFTER_WRONG_PASSWORD: Duration = Duration::from_secs(1);
/// A connection that is quiet for this long gives its buffers back.
const LULL: Duration = Duration::from_secs(1);
/// Each byte of an unfinished command or article earns this much more time.
const TIME_PER_BYTE: Duration = Duration::from_millis(1);

pub(super) async fn run(service: Arc<Service>, socket: TcpStream, address: IpAddr, pass: Pass, is_tls: bool) {
    match pass.class() {
        Class::Cold => {}
        Class::Hold => sleep(TARPIT).await,
        // A handshake is more than a busy node should spend on saying no.
        Class::Shed if is_tls => {}
        Class::Shed => {
            _ = socket
                .into_std()
                .and_then(|mut socket| io::Write::write(&mut socket, b"400 Too many connections; try again later\r\n"))
        }
        Class::Gold | Class::Roll | Class::Fold => {
            if let Err(error) = converse(&service, socket, address, &pass, is_tls).await {
                tracing::debug!("{address}: {error}");
            }
        }
    }
}

async fn converse(service: &Service, socket: TcpStream, address: IpAddr, pass: &Pass, is_tls: bool) -> io::Result<()> {
    let (mut link, mut session) = (Link::new(socket)?, Session::new(service.node.clone(), address, is_tls));
    let acceptor = || block_in_place(|| service.certificate.acceptor());
    if is_tls {
        link = link.secure(acceptor()).await?;
    }
    let (mut input, mut taken, mut output) = (Vec::new(), 0, Vec::new());
    let (mut next, mut deadline) = (session.greet(&mut output), Instant::now());
    loop {
        if !output.is_empty() {
            link.write(&output).await?;
            output.clear();
            deadline = Instant::now() + session.patience();
        }
        if !matches!(next, Next::Resume) {
            input.drain(..std::mem::take(&mut taken));
        }
        match next {
            Next::Close => break,
            Next::Resume => tokio::task::yield_now().await,
            // What came behind the command came in plain text, and could be anybody's.
            Next::StartTls => (link, input) = (link.secure(acceptor()).await?, Vec::new()),
            Next::Compress => link.compress(std::mem::take(&mut input)),
            Next::Login(login) => {
                let hash = check(service, pass, &login).await;
                next = session.finish_login(hash.map(|hash| (login.name, hash)), &mut output);
                continue;
            }
            Next::Read => {
                let (length, max_bytes) = (input.len(), session.input_bytes());
                let mut is_open = timeout(LULL, link.read(&mut input, max_bytes)).await;
                if is_open.is_err() {
                    input.shrink_to(length + SMALL_READ_BYTES);
                    output.shrink_to_fit();
                    is_open = timeout_at(deadline, link.read(&mut input, max_bytes)).await;
                }
                deadline += TIME_PER_BYTE * (input.len() - length) as u32;
                match is_open.ok().filter(|_| Instant::now() < deadline).transpose()? {
                    Some(true) => {}
                    Some(false) => return Ok(()),
                    None => break link.write(b"400 Idle for too long\r\n").await?,
                }
            }
        }
        let mut rest = &input[taken..];
        next = block_in_place(|| session.advance(&mut rest, &mut output));
        taken = input.len() - rest.len();
    }
    drop(session);
    link.close().await;
    Ok(())
}

/// Gives the account's hash if the password is right.
async fn check(service: &Service, pass: &Pass, login: &Login) -> Option<String> {
    sleep_until(pass.login_turn().into()).await;
    let permit = service.password_checks.acquire().await;
    let hash = block_in_place(|| {
        service.node.accounts().check(&login.name, &login.password).map(|account| account.hash.clone())
    });
    drop(permit);
    pass.note_login(hash.is_some());
    if hash.is_none() {
        sleep(AFTER_WRONG_PASSWORD).await;
    }
    hash
}

//! A news server that misbehaves to order.

use std::{
    io::{BufRead, BufReader, Write},
    net::{TcpListener, TcpStream},
    sync::{Arc, Mutex},
    thread,
};

pub(crate) struct Mock {
    pub(crate) address: String,
    commands: Arc<Mutex<Vec<String>>>,
}

impl Mock {
    /// `answer` is given each command, and then the article if one follows. Its `None` hangs up.
    pub(crate) fn start(answer: impl FnMut(&str, Option<&str>) -> Option<String> + Send + 'static) -> Self {
        let listener = TcpListener::bind("127.0.0.1:0").unwrap();
        let mock = Self { address: listener.local_addr().unwrap().to_string(), commands: Arc::default() };
        let (commands, answer) = (mock.commands.clone(), Arc::new(Mutex::new(answer)));
        thread::spawn(move || {
            for socket in listener.incoming().take(1000) {
                let (commands, answer) = (commands.clone(), answer.clone());
                thread::spawn(move || {
                    converse(socket.ok()?, &commands, &|command, article| answer.lock().unwrap()(command, article))
                });
            }
        });
        mock
    }

    /// How many commands have started so.
    pub(crate) fn count(&self, start: &str) -> usize {
        self.commands.lock().unwrap().iter().filter(|command| command.starts_with(start)).count()
    }
}

fn converse(
    socket: TcpStream,
    commands: &Mutex<Vec<String>>,
    answer: &dyn Fn(&str, Option<&str>) -> Option<String>,
) -> Option<()> {
    socket.set_nodelay(true).ok()?;
    let mut lines = BufReader::new(&socket).lines().map_while(Result::ok);
    let say = |text: &str| (&socket).write_all(format!("{}\r\n", text.trim_end()).as_bytes()).ok();
    say("200 Mock")?;
    while let Some(command) = lines.next().filter(|command| command != "QUIT") {
        commands.lock().unwrap().push(command.clone());
        let mut response = if command.starts_with("TAKETHIS") { "3".into() } else { answer(&command, None)? };
        if response.starts_with('3') {
            if response != "3" {
                say(&response);
            }
            let article: String = lines.by_ref().take_while(|line| line != ".").map(|line| line + "\n").collect();
            response = answer(&command, Some(&article))?;
        }
        say(&response)?;
    }
    None
}

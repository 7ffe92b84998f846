//! A news server that answers whatever a test tells it to.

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
    /// Starts the server. `answer` gets each command, and then any article that follows it. It returns `None` to hang up.
    pub(crate) fn start(answer: impl FnMut(&str, Option<&str>) -> Option<String> + Send + 'static) -> Self {
        let listener = TcpListener::bind("127.0.0.1:0").unwrap();
        let mock = Self { address: listener.local_addr().unwrap().to_string(), commands: Arc::default() };
        let commands = mock.commands.clone();
        let answer = Arc::new(Mutex::new(answer));
        thread::spawn(move || {
            for socket in listener.incoming().take(1000) {
                let commands = commands.clone();
                let answer = answer.clone();
                thread::spawn(move || {
                    converse(socket.ok()?, &commands, &|command, article| answer.lock().unwrap()(command, article))
                });
            }
        });
        mock
    }

    /// The number of commands received so far that begin with `start`.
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
        // The article follows TAKETHIS at once, and any other command only after a response in the 300s.
        let is_takethis = command.starts_with("TAKETHIS");
        let mut response = if is_takethis { String::new() } else { answer(&command, None)? };
        if is_takethis || response.starts_with('3') {
            if !is_takethis {
                say(&response);
            }
            let article: String = lines.by_ref().take_while(|line| line != ".").map(|line| line + "\n").collect();
            response = answer(&command, Some(&article))?;
        }
        say(&response)?;
    }
    None
}

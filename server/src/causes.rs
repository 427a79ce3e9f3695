//! Reduces an error to its cause: the lines that say what went wrong, with what varies masked.

use std::sync::LazyLock;

use regex::{Captures, Regex};

use crate::text::cut;

const MASK: &str = "<*>";
const MAX_LINES: usize = 4;
const MAX_LINE: usize = 1_000;
const MAX_PATTERN: usize = 500;

/// A built-in expression. The unit tests compile each one, so `None` is never seen.
struct Expression(LazyLock<Option<Regex>>);

macro_rules! expressions {
    ($($(#[$doc:meta])* $name:ident = $($part:literal)+;)+) => {
        $($(#[$doc])* static $name: Expression = Expression(LazyLock::new(|| Regex::new(concat!($($part),+)).ok()));)+

        #[test]
        fn every_expression_compiles() {
            $(assert!($name.0.is_some(), stringify!($name));)+
        }
    };
}

expressions! {
    /// Lines that only frame a stack trace.
    SCAFFOLD = r"^\s*(?:at\s|\.\.\. ?[0-9]+ |--- End of|Traceback \(|During handling of|The above exception|File .*, line |from .*:[0-9]+"
        r"|#[0-9]+ |[\^~]+\s*$|\[signal |Node\.js v|exit status|[{}\]],?\s*$|Position: )";
    /// The function in a frame of Python, of Go, or of Java, .NET and Node.
    FRAME = r"(?m)^\s*File .*, in (\S+)|^(?:\S*/)?([a-z][\w.()*]+)\(.*\)$|^\s+at (?:async )?([A-Za-z_][\w.$<>]*) ?\(";
    /// Errors whose words are the same wherever they happen.
    SAYS_NOTHING = r"Object reference not set|nil pointer dereference|^[\w.]*(?:Exception|Error)(?:: null)?$";
    /// Codes that name a cause, though they are numbers or are quoted.
    CODE = r#"(?i:\b(?:http(?:/[0-9.]+)?(?: error| status)?|status(?:[ _]?code)?|response(?: code)?|returned|responded(?: with)?|answered|got|success)["']?[ :=(]+)[1-5][0-9]{2}\b"#
        r"|\b[45][0-9]{2}[ :(]+(?:Bad|Unauth|Payment|Forbidden|Not |Method|Request|Conflict|Gone|Pre|Payload|Unsupp|Unproc|Too |Internal|Service|Gateway|Client E|Server E)"
        r"|(?i:\b(?:sqlstate|errno|error number|error code|exit code|msg)[ :=\[]+)-?[0-9][0-9A-Z]*\b|\b(?:Error|ERROR) [0-9]{4}\b|\b(?:ORA|PLS)-[0-9]+|\bAADSTS[0-9]+|\bE11000\b"
        r#"|"(?:error|code|type|reason)": ?"[A-Za-z_.]+"|\b(?i:code|status|reason|statuscode) ?= ?"?[A-Za-z_]+"?|\b[A-Za-z_.]*[a-z][0-9]*[A-Za-z_.]*(?:Error|Exception)\b|\b(?:x509|(?i:utf-?8|u?int(?:8|16|32|64)|float(?:32|64)|base64|sha256|oauth2|i/o))\b"#;
    QUOTED = r#""(?:[^"\\]|\\.)*"|`[^`]*`|“[^”]*”|‘[^’]*’|«[^»]*»|「[^」]*」|\B'(?:[^']|\b'\b)*'\B|\bb'[^']*'|=\([^)]*\)|\bvalue is \([^)]*\)"#;
    DATE = r"\b(?:(?:Mon|Tue|Wed|Thu|Fri|Sat|Sun)[a-z]*,? )?(?:[0-9]{1,2} )?(?:Jan|Feb|Mar|Apr|May|Jun|Jul|Aug|Sep|Oct|Nov|Dec)[a-z]* +[0-9]{1,4}";
    /// Paths, URLs, emails, hosts, assigned values, and anything with a digit in it.
    VARYING = r#"\[[0-9a-fA-F:.]*:[0-9a-fA-F:.]+\](?::[0-9]+)?|[^\s()\[\]{}<>,;"'=]*(?:[/\\@]|[0-9])[^\s()\[\]{}<>,;"']*|=[^\s()\[\]{}<>,;"']+|\b[a-z][a-z_-]*(?:\.[a-z][a-z_-]+)+\b|\b[a-f]{8,}\b|\b[A-Z]{2,}(?:-[A-Z]+)+\b"#;
    /// A name after a word that introduces one.
    NAMED = r"\b((?i:customer|user|account|tenant|client|supplier|vendor|employee|recipient|merchant|member|patient|company|contact|product|item|sku|carrier|warehouse"
        r"|country|currency|region|city|store|plan|coupon|queue|topic|bucket|host|table|for|by))(:? )(\p{Lu}[\p{L}'’&-]*(?: (?:(?:van|von|de|der|da|la|&) )*\p{Lu}[\p{L}'’&-]*)*|\p{Ll}+(?:[_-]\p{Ll}+)+)";
    LOWER_NAMED = r"\b((?i:customer|user|tenant|account)) (\p{Ll}+)( (?:is|was|has|does|not|cannot)\b|$)";
    /// Masks that belong together, as the parts of a time or the items of a list do, with their units.
    RUN = r"-?<\*>(?:(?:[\s,;:.+/-]|->)*<\*>| (?:(?:milli)?seconds?|minutes?|hours?|days?|times?|attempts?|retr(?:y|ies)|items?|units?|rows?|bytes?|ms|[KMG]i?B|[AP]M|UTC|GMT|CES?T|USD|EUR|GBP)\b)*";
}

/// Words that follow "user" or "account" without being a name.
const NOT_NAMES: &[&str] = &[
    "not",
    "is",
    "was",
    "has",
    "does",
    "id",
    "name",
    "email",
    "address",
    "number",
    "balance",
    "record",
    "token",
    "password",
    "locked",
    "disabled",
    "suspended",
    "blocked",
    "closed",
    "frozen",
    "expired",
    "missing",
    "inactive",
    "unknown",
    "limit",
];

impl Expression {
    fn matches(&self, text: &str) -> bool {
        self.0.as_ref().is_some_and(|regex| regex.is_match(text))
    }

    fn replace(&self, text: &str, with: impl Fn(&Captures<'_>) -> String) -> String {
        self.0.as_ref().map_or_else(|| text.to_owned(), |regex| regex.replace_all(text, with).into_owned())
    }
}

/// The lines of an error that are not its stack trace, outermost error first.
pub fn cause_lines(text: &str) -> Vec<&str> {
    let is_python = text.contains("Traceback (most recent call last)") || text.trim_start().starts_with("File \"");
    let before_trace =
        text.lines().take_while(|line| !line.starts_with("goroutine ") && !line.starts_with("stack backtrace:"));
    let is_source = |line: &str| is_python && line.starts_with([' ', '\t']);
    let mut lines: Vec<&str> =
        before_trace.filter(|line| !SCAFFOLD.matches(line) && !is_source(line)).map(str::trim).collect();
    lines.retain(|line| !line.is_empty());
    if lines.is_empty() {
        lines.push(text.trim());
    }
    if lines.len() > MAX_LINES {
        // The last line holds the root cause in Java, and the error itself in Python.
        lines.drain(MAX_LINES - 1..lines.len() - 1);
    }
    lines
}

/// One line that stands for the error in a list.
pub fn headline(text: &str) -> String {
    cut(&cause_lines(text).join(" · "), 300)
}

pub fn of(error_type: Option<&str>, text: &str) -> String {
    let lines = cause_lines(text);
    let mut masked: Vec<String> = lines.iter().map(|line| mask(&line[..line.floor_char_boundary(MAX_LINE)])).collect();
    masked.dedup();
    let mut pattern = masked.join(" · ");
    if let Some(function) = innermost_function(text).filter(|_| lines.iter().any(|line| SAYS_NOTHING.matches(line))) {
        pattern += &format!(" in {function}");
    }
    if let Some(name) = error_type.filter(|name| !pattern.contains(name.rsplit('.').next().unwrap_or(name))) {
        pattern = format!("{name}: {pattern}");
    }
    cut(&pattern, MAX_PATTERN)
}

fn innermost_function(text: &str) -> Option<&str> {
    let frames = FRAME.0.as_ref()?.captures_iter(text);
    let mut functions = frames.filter_map(|frame| frame.iter().skip(1).flatten().next()).map(|name| name.as_str());
    if text.contains("Traceback (") {
        functions.last()
    } else {
        functions.find(|name| !name.starts_with("runtime") && *name != "panic")
    }
}

fn mask(line: &str) -> String {
    // Codes sit out the masking as private-use characters.
    const FIRST_STAND_IN: u32 = 0xe000;
    let line: String = line.chars().filter(|c| !('\u{e000}'..='\u{f8ff}').contains(c)).collect();
    let codes = std::cell::RefCell::new(Vec::new());
    let line = CODE.replace(&line, |code| {
        let mut codes = codes.borrow_mut();
        codes.push(code[0].to_owned());
        char::from_u32(FIRST_STAND_IN + codes.len() as u32 - 1).map(String::from).unwrap_or_default()
    });

    let line = QUOTED.replace(&line, |quoted| mask_keeping_equals_sign(&quoted[0]));
    let line = DATE.replace(&line, |_| MASK.into());
    let line = VARYING.replace(&line, |token| {
        let bare = token[0].trim_end_matches(['.', ':']);
        format!("{}{}", mask_keeping_equals_sign(bare), &token[0][bare.len()..])
    });
    let unless_plain_word = |found: &Captures<'_>, name: usize, masked: String| {
        let first_word = found[name].split(' ').next().unwrap_or_default().to_lowercase();
        if NOT_NAMES.contains(&&*first_word) { found[0].to_owned() } else { masked }
    };
    let line = NAMED.replace(&line, |found| unless_plain_word(found, 3, format!("{}{}{MASK}", &found[1], &found[2])));
    let line =
        LOWER_NAMED.replace(&line, |found| unless_plain_word(found, 2, format!("{} {MASK}{}", &found[1], &found[3])));
    let line = RUN.replace(&line, |_| MASK.into());

    let codes = codes.into_inner();
    let restore = |c: char| (c as u32).checked_sub(FIRST_STAND_IN).and_then(|index| codes.get(index as usize).cloned());
    let line: String = line.chars().map(|c| restore(c).unwrap_or_else(|| c.into())).collect();
    line.split_whitespace().collect::<Vec<_>>().join(" ")
}

fn mask_keeping_equals_sign(value: &str) -> String {
    if value.starts_with('=') { format!("={MASK}") } else { MASK.into() }
}

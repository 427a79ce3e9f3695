//! A form as a browser without scripts holds it.

use regex::Regex;

use super::{Answer, Caller};

#[derive(Clone)]
pub struct PageForm {
    pub action: String,
    fields: Vec<(String, String)>,
}

impl Answer {
    /// The first form that is posted to an address with `part` in it.
    #[track_caller]
    pub fn form(&self, part: &str) -> PageForm {
        let forms = Regex::new(r"(?s)<form ([^>]*)>(.*?)</form>").unwrap();
        let found = forms.captures_iter(&self.text).find_map(|form| {
            let action = attribute(&form[1], "action").filter(|it| it.contains(part) && form[1].contains("post"))?;
            Some(PageForm { action, fields: fields_in(&form[2]) })
        });
        found.unwrap_or_else(|| panic!("no form for {part} in {}", self.text))
    }

    /// The part of the page that follows these words.
    #[track_caller]
    pub fn after(&self, words: &str) -> Self {
        Self { text: self.says(words).text.split_once(words).unwrap().1.to_owned(), ..self.clone() }
    }

    /// The key, link or codes that the page shows once.
    #[track_caller]
    pub fn secret(&self) -> &str {
        super::between(&self.text, "<pre tabindex=\"0\">", "<")
    }

    /// The error that stands beside a field.
    #[track_caller]
    pub fn error_at(&self, field: &str) -> &str {
        let remark = super::between(&self.text, &format!(" id=\"{field}-error\""), "<");
        remark.split_once('>').unwrap().1
    }

    /// The address of the link that has this text.
    #[track_caller]
    pub fn link(&self, text: &str) -> String {
        let link = Regex::new(&format!("<a ([^>]*)>{text}</a>")).unwrap().captures(&self.text);
        attribute(&link.unwrap_or_else(|| panic!("no link {text} in {}", self.text))[1], "href").unwrap()
    }
}

impl PageForm {
    pub fn get(&self, name: &str) -> Option<&str> {
        self.fields.iter().find(|(own, _)| own == name).map(|(_, value)| &**value)
    }

    pub fn with(&self, name: &str, value: &str) -> Self {
        let mut form = self.without(name);
        form.fields.push((name.into(), value.into()));
        form
    }

    /// As when its box is unticked.
    pub fn without(&self, name: &str) -> Self {
        let mut form = self.clone();
        form.fields.retain(|(own, _)| own != name);
        form
    }

    pub async fn send(&self, browser: &Caller) -> Answer {
        let fields = Vec::from_iter(self.fields.iter().map(|(name, value)| (&**name, &**value)));
        browser.with("origin", &browser.url).form(&self.action, &fields).await
    }
}

fn fields_in(form: &str) -> Vec<(String, String)> {
    let controls =
        Regex::new(r"(?s)<input ([^>]*)>|<select ([^>]*)>(.*?)</select>|<textarea ([^>]*)>\n(.*?)</textarea>");
    let field = |control: regex::Captures<'_>| {
        if let Some(input) = control.get(1).map(|it| it.as_str()) {
            let is_sent = !input.contains("checkbox") || input.contains(" checked");
            return Some((
                attribute(input, "name").filter(|_| is_sent)?,
                attribute(input, "value").unwrap_or_default(),
            ));
        }
        if let Some(select) = control.get(2) {
            let options = Vec::from_iter(control[3].split("<option ").skip(1));
            let chosen = options.iter().find(|option| option.contains(" selected")).or(options.first())?;
            return Some((attribute(select.as_str(), "name")?, attribute(chosen, "value")?));
        }
        Some((attribute(&control[4], "name")?, unescape(&control[5])))
    };
    controls.unwrap().captures_iter(form).filter_map(field).collect()
}

fn attribute(tag: &str, name: &str) -> Option<String> {
    format!(" {tag}").split_once(&format!(" {name}=\""))?.1.split('"').next().map(unescape)
}

fn unescape(html: &str) -> String {
    html.replace("&quot;", "\"").replace("&lt;", "<").replace("&gt;", ">").replace("&amp;", "&")
}

//! A form's controls, each with its label, its hint, what was typed and why that was refused.

use maud::{Markup, html};

use crate::portal::form::Form;

pub struct Field<'a> {
    form: &'a Form,
    name: &'a str,
    label: &'a str,
    hint: Option<&'a str>,
    example: Option<&'a str>,
    required: bool,
}

impl Form {
    pub fn field<'a>(&'a self, name: &'a str, label: &'a str) -> Field<'a> {
        Field { form: self, name, label, hint: None, example: None, required: false }
    }

    /// A refusal that is about no one field.
    pub fn alert(&self) -> Markup {
        html! { @if let Some(reason) = self.reason(None) { .notice.bad role="alert" { p { (reason) } } } }
    }
}

impl<'a> Field<'a> {
    pub fn hint(self, hint: &'a str) -> Self {
        Self { hint: Some(hint), ..self }
    }

    pub fn example(self, example: &'a str) -> Self {
        Self { example: Some(example), ..self }
    }

    pub fn required(self) -> Self {
        Self { required: true, ..self }
    }

    /// `kind` is the input's type.
    pub fn input(&self, kind: &str) -> Markup {
        self.labelled(html! {
            input id=(self.name) name=(self.name) type=(kind) value=(self.form.get(self.name))
                placeholder=[self.example] required[self.required]
                step=[(kind == "datetime-local").then_some(1)]
                autocomplete="off" autocapitalize="none" spellcheck="false"
                aria-describedby=[self.notes()] aria-invalid=[self.invalid()] autofocus[self.is_refused()];
        })
    }

    /// `class` is `code` for text that a machine reads.
    pub fn textarea(&self, class: &str) -> Markup {
        let value = self.form.get(self.name);
        self.labelled(html! {
            textarea id=(self.name) name=(self.name) class=(class)
                rows=(value.lines().count().clamp(1, 11) + 1)
                placeholder=[self.example] spellcheck=[(class == "code").then_some("false")]
                aria-describedby=[self.notes()] aria-invalid=[self.invalid()] autofocus[self.is_refused()]
                { (value) }
        })
    }

    /// Takes values with their labels. A value that is not among them is added, so that the menu never shows
    /// another choice than the one in force.
    pub fn select<'c>(&self, choices: impl IntoIterator<Item = (&'c str, &'c str)>) -> Markup {
        let (chosen, choices) = (self.form.get(self.name), Vec::from_iter(choices));
        let is_listed = chosen.is_empty() || choices.iter().any(|(value, _)| *value == chosen);
        self.labelled(html! {
            select id=(self.name) name=(self.name) required[self.required]
                aria-describedby=[self.notes()] aria-invalid=[self.invalid()] autofocus[self.is_refused()] {
                @for (value, label) in choices { option value=(value) selected[value == chosen] { (label) } }
                @if !is_listed { option value=(chosen) selected { (chosen) } }
            }
        })
    }

    fn reason(&self) -> Option<&str> {
        self.form.reason(Some(self.name))
    }

    fn is_refused(&self) -> bool {
        self.reason().is_some()
    }

    fn invalid(&self) -> Option<&str> {
        self.reason().map(|_| "true")
    }

    fn notes(&self) -> Option<String> {
        self.reason().or(self.hint).map(|_| format!("{}-notes", self.name))
    }

    fn labelled(&self, control: Markup) -> Markup {
        html! {
            div class={ "field field-" (self.name) } {
                label for=(self.name) { (self.label) }
                (control)
                @if let Some(id) = self.notes() {
                    div id=(id) {
                        @if let Some(reason) = self.reason() { p.refusal role="alert" { (reason) } }
                        @if let Some(hint) = self.hint { p.hint { (hint) } }
                    }
                }
            }
        }
    }
}

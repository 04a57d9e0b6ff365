//! Headings, cards, tables and the like.

use maud::{Markup, Render, html};

pub fn heading(title: impl Render, about: impl Render, actions: Markup) -> Markup {
    html! {
        header.heading {
            div { h1 { (title) } p.about { (about) } }
            .actions { (actions) }
        }
    }
}

/// A card whose content reaches its edges, as a table does.
pub fn panel(title: &str, aside: Markup, content: Markup) -> Markup {
    html! { section.card { header { h2 { (title) } .actions { (aside) } } (content) } }
}

pub fn card(title: &str, content: Markup) -> Markup {
    panel(title, html! {}, html! { .padded { (content) } })
}

pub fn empty(title: &str, help: impl Render) -> Markup {
    html! { .empty { p.title { (title) } p { (help) } } }
}

/// `tone` is `good`, `warn`, `bad` or empty.
pub fn notice(tone: &str, title: impl Render, text: impl Render, actions: Markup) -> Markup {
    html! { div class={ "notice " (tone) } { p { strong { (title) } " " (text) } .actions { (actions) } } }
}

/// On a phone each row becomes a block: its first cell is the heading, and the others are labelled.
pub fn table<const N: usize>(columns: [&str; N], rows: impl IntoIterator<Item = [Markup; N]>) -> Markup {
    html! {
        table.rows {
            thead {
                tr {
                    @for column in columns {
                        @if column.is_empty() { td {} } @else { th scope="col" { (column) } }
                    }
                }
            }
            tbody {
                @for row in rows {
                    tr {
                        @for (column, cell) in columns.iter().zip(row) { td data-label=(column) { (cell) } }
                    }
                }
            }
        }
    }
}

/// On a narrow screen it breaks before a slash, and not in the middle of a word.
pub fn url(url: &str) -> Markup {
    html! {
        @for (place, part) in url.split('/').enumerate() {
            @if place > 2 { wbr; }
            @if place > 0 { "/" }
            (part)
        }
    }
}

pub fn fact(name: &str, value: impl Render) -> Markup {
    html! { div { dt { (name) } dd { (value) } } }
}

/// The script shows it, since it does nothing without one.
pub fn copy_button(source_id: &str, what: &str) -> Markup {
    html! {
        button.small type="button" data-copy=(source_id) aria-label={ "Copy " (what) } aria-live="polite"
            hidden {
            "Copy"
        }
    }
}

pub fn copyable(id: &str, what: &str, text: impl Render) -> Markup {
    html! { span.copyable { code id=(id) { (text) } (copy_button(id, what)) } }
}

/// It can take the focus, so that a keyboard can scroll it.
pub fn code_block(id: &str, code: impl Render) -> Markup {
    html! { pre tabindex="0" { code id=(id) { (code) } } }
}

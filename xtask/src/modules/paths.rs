//! Finds the paths by which a source file names other parts of its crate.
//!
//! It reads tokens and not syntax, so it sees into macros too. Comments and strings are single tokens, and never count.

use std::iter::Peekable;

use proc_macro2::{Delimiter, TokenStream, TokenTree, token_stream};

/// Segments from the crate's root.
pub(super) type Path = Vec<String>;

type Tokens = Peekable<token_stream::IntoIter>;

/// What one file says of the rest of its crate.
#[derive(Default)]
pub(super) struct Mentions {
    /// The names that `use` brings in, each with what it stands for.
    pub(super) imports: Vec<(String, Path)>,
    /// All that the file needs. A re-export is not among these, since it only gives an item a second name.
    pub(super) needs: Vec<Path>,
}

impl Mentions {
    /// Adds what `tokens` mention. They are code of `module`, and `is_module` knows the crate's modules.
    pub(super) fn add(
        &mut self,
        tokens: TokenStream,
        module: &[String],
        is_module: &dyn Fn(&[String]) -> bool,
    ) {
        let mut tokens = tokens.into_iter().peekable();
        // The words of the current item or expression so far.
        let mut words: Vec<String> = Vec::new();
        while let Some(token) = tokens.next() {
            match token {
                TokenTree::Ident(word) if skip_colons(&mut tokens) => {
                    let mut found = Vec::new();
                    read_tree(&mut tokens, vec![word.to_string()], &mut found);
                    let is_use = words.last().is_some_and(|last| last == "use");
                    let is_re_export = is_use && words.iter().any(|word| word == "pub");
                    for (name, path) in found {
                        let Some(path) = from_root(&path, module, is_module) else { continue };
                        self.imports.extend(is_use.then(|| (name, path.clone())));
                        self.needs.extend((!is_re_export).then_some(path));
                    }
                }
                TokenTree::Ident(word) => words.push(word.to_string()),
                TokenTree::Group(group) => {
                    let is_block = group.delimiter() == Delimiter::Brace;
                    match &words[..] {
                        [.., keyword, name] if is_block && keyword == "mod" && name == "tests" => {}
                        [.., keyword, name] if is_block && keyword == "mod" => self.add(
                            group.stream(),
                            &[module, std::slice::from_ref(name)].concat(),
                            is_module,
                        ),
                        _ => self.add(group.stream(), module, is_module),
                    }
                    if is_block {
                        words.clear();
                    }
                }
                TokenTree::Punct(_) | TokenTree::Literal(_) => words.clear(),
            }
        }
    }
}

/// Takes `::` if that comes next.
fn skip_colons(tokens: &mut Tokens) -> bool {
    let is_colon = |token: &TokenTree| matches!(token, TokenTree::Punct(punct) if punct.as_char() == ':');
    let are_next = tokens.clone().take(2).filter(is_colon).count() == 2;
    if are_next {
        tokens.nth(1);
    }
    are_next
}

/// Reads what follows `prefix::`, which in a `use` may be many paths. Each is found with the name that it goes by.
fn read_tree(tokens: &mut Tokens, mut prefix: Path, found: &mut Vec<(String, Path)>) {
    match tokens.peek().cloned() {
        Some(TokenTree::Ident(segment)) => {
            tokens.next();
            prefix.push(segment.to_string());
            if skip_colons(tokens) {
                return read_tree(tokens, prefix, found);
            }
            let alias = tokens.next_if(|token| token.to_string() == "as").and_then(|_| tokens.next());
            found.push((alias.map_or_else(|| segment.to_string(), |alias| alias.to_string()), prefix));
        }
        Some(TokenTree::Group(list)) if list.delimiter() == Delimiter::Brace => {
            tokens.next();
            let mut list = list.stream().into_iter().peekable();
            while list.peek().is_some() {
                read_tree(&mut list, prefix.clone(), found);
                list.next();
            }
        }
        // A glob, or the parameters of a type.
        _ => found.push((String::new(), prefix)),
    }
}

/// None for a path that starts outside the crate, or at a type.
fn from_root(path: &[String], module: &[String], is_module: &dyn Fn(&[String]) -> bool) -> Option<Path> {
    let (first, rest) = path.split_first()?;
    match first.as_str() {
        "crate" => Some(rest.to_vec()),
        "self" => Some([module, rest].concat()),
        "super" if rest.first().is_some_and(|next| next == "super") => {
            from_root(rest, module.split_last()?.1, is_module)
        }
        "super" => Some([module.split_last()?.1, rest].concat()),
        _ => is_module(&[module, &path[..1]].concat()).then(|| [module, path].concat()),
    }
}

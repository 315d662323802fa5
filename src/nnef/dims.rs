//! Dimensions as text.
//!
//! The syntax is tract's, with comparisons added. tract's own printer drops brackets, and its
//! parser panics on a division by 0 and overflows the stack on deep nesting.

use tract_core::internal::*;

const MAX_DEPTH: usize = 64;

/// Of the sums and products of a dimension's numbers. tract does not check its arithmetic.
const MAX_MAGNITUDE: f64 = (1u64 << 60) as f64;

pub fn print(dim: &TDim) -> String {
    let joined =
        |terms: &[TDim], separator| terms.iter().map(operand).collect::<Vec<_>>().join(separator);
    match dim {
        TDim::Val(_) | TDim::Sym(_) => dim.to_string(),
        TDim::Add(terms) => joined(terms, "+"),
        TDim::Mul(factors) => joined(factors, "*"),
        TDim::MulInt(factor, inner) => format!("{factor}*{}", operand(inner)),
        TDim::Div(inner, divisor) => format!("({})/{divisor}", print(inner)),
        TDim::Broadcast(terms) => format!("broadcast({})", joined(terms, ",")),
        TDim::Min(terms) => format!("min({})", joined(terms, ",")),
        TDim::Max(terms) => format!("max({})", joined(terms, ",")),
        TDim::Ge(left, right) => format!("({}>={})", print(left), print(right)),
        TDim::Eq(left, right) => format!("({}=={})", print(left), print(right)),
    }
}

fn operand(dim: &TDim) -> String {
    match dim {
        TDim::Val(_) | TDim::Sym(_) => print(dim),
        _ => format!("({})", print(dim)),
    }
}

pub fn parse(symbols: &SymbolScope, text: &str) -> TractResult<TDim> {
    let mut parser = DimParser { symbols, rest: text, depth: 0 };
    let mut whole = || {
        let dim = parser.expression()?;
        ensure!(parser.rest.trim().is_empty(), "{:?} is left over", parser.rest);
        ensure!(magnitude(&dim) <= MAX_MAGNITUDE, "its numbers are too large");
        // Reducing twice may move a term into a division, where it rounds the other way.
        let is_reduced = !dim.symbols().is_empty() && print(&dim) == text;
        Ok(if is_reduced { dim } else { dim.reduce() })
    };
    whole().with_context(|| format!("the dimension {text:?} is not valid"))
}

fn magnitude(dim: &TDim) -> f64 {
    match dim {
        TDim::Val(value) => (*value as f64).abs().max(1.0),
        TDim::Sym(_) => 1.0,
        TDim::Add(terms) | TDim::Broadcast(terms) | TDim::Min(terms) | TDim::Max(terms) => {
            terms.iter().map(magnitude).sum()
        }
        TDim::Mul(factors) => factors.iter().map(magnitude).product(),
        TDim::MulInt(factor, inner) => (*factor as f64).abs() * magnitude(inner),
        TDim::Div(inner, divisor) => magnitude(inner) * *divisor as f64,
        TDim::Ge(left, right) | TDim::Eq(left, right) => magnitude(left) + magnitude(right),
    }
}

fn multiplied(factors: Vec<TDim>) -> TDim {
    match &factors[..] {
        [TDim::Val(factor), inner] => TDim::MulInt(*factor, Box::new(inner.clone())),
        _ => TDim::Mul(factors),
    }
}

/// Its methods go from the loosest operator to the tightest.
struct DimParser<'a> {
    symbols: &'a SymbolScope,
    rest: &'a str,
    depth: usize,
}

impl DimParser<'_> {
    fn eat(&mut self, token: &str) -> bool {
        let rest = self.rest.trim_start().strip_prefix(token);
        rest.map(|rest| self.rest = rest).is_some()
    }

    fn descend(&mut self) -> TractResult<()> {
        self.depth += 1;
        ensure!(self.depth <= MAX_DEPTH, "it nests deeper than the limit of {MAX_DEPTH}");
        Ok(())
    }

    /// One item, or `join` of several.
    fn list(
        &mut self,
        separator: &str,
        item: fn(&mut Self) -> TractResult<TDim>,
        join: fn(Vec<TDim>) -> TDim,
    ) -> TractResult<TDim> {
        let mut items = vec![item(self)?];
        while self.eat(separator) {
            items.push(item(self)?);
        }
        Ok(if items.len() == 1 { items.remove(0) } else { join(items) })
    }

    fn expression(&mut self) -> TractResult<TDim> {
        let side = |parser: &mut Self| parser.list("#", Self::sum, TDim::Broadcast).map(Box::new);
        let left = side(self)?;
        Ok(if self.eat(">=") {
            TDim::Ge(left, side(self)?)
        } else if self.eat("==") {
            TDim::Eq(left, side(self)?)
        } else {
            *left
        })
    }

    fn sum(&mut self) -> TractResult<TDim> {
        let product = |parser: &mut Self| parser.list("*", Self::quotient, multiplied);
        let mut terms = vec![product(self)?];
        // A minus sign is left for `atom`, which negates the first factor.
        while self.eat("+") || self.rest.trim_start().starts_with('-') {
            terms.push(product(self)?);
        }
        Ok(if terms.len() == 1 { terms.remove(0) } else { TDim::Add(terms) })
    }

    fn quotient(&mut self) -> TractResult<TDim> {
        let depth = self.depth;
        self.descend()?;
        let mut dim = self.atom()?;
        while self.eat("/") {
            self.descend()?;
            let divisor = self.word().parse().ok().filter(|divisor| *divisor > 0);
            dim = TDim::Div(Box::new(dim), divisor.context("a divisor is not a number above 0")?);
        }
        self.depth = depth;
        Ok(dim)
    }

    fn atom(&mut self) -> TractResult<TDim> {
        if self.eat("-") {
            return Ok(match self.quotient()? {
                TDim::Val(value) => TDim::Val(-value),
                other => TDim::MulInt(-1, Box::new(other)),
            });
        }
        let functions: [(_, fn(_) -> _); 3] =
            [("min(", TDim::Min), ("max(", TDim::Max), ("broadcast(", TDim::Broadcast)];
        let inner = if self.eat("(") {
            self.expression()?
        } else if let Some((_, join)) = functions.into_iter().find(|(name, _)| self.eat(name)) {
            self.list(",", Self::expression, join)?
        } else {
            let symbols = self.symbols;
            return match self.word() {
                "" => bail!("a number or a symbol is missing"),
                word if word.starts_with(char::is_numeric) => Ok(TDim::Val(word.parse()?)),
                word => Ok(symbols.sym(word).into()),
            };
        };
        ensure!(self.eat(")"), "a bracket is not closed");
        Ok(inner)
    }

    /// A number or a symbol. A symbol may hold a slash before a letter, as node names do.
    fn word(&mut self) -> &str {
        let text = self.rest.trim_start();
        let ends = |&(at, letter): &(usize, char)| match letter {
            '/' => !text[at + 1..].starts_with(char::is_alphabetic),
            _ => !letter.is_alphanumeric() && !"_.".contains(letter),
        };
        let end = text.char_indices().find(ends).map_or(text.len(), |(at, _)| at);
        self.rest = &text[end..];
        &text[..end]
    }
}

#[cfg(test)]
mod tests {
    use super::*;
    use fastrand::Rng;

    const NAMES: [&str; 4] = ["H", "W", "minimum", "conv/out.1"];

    fn any_dim(rng: &mut Rng, symbols: &SymbolScope, depth: usize) -> TDim {
        if depth == 0 {
            let symbol = symbols.sym(NAMES[rng.usize(..NAMES.len())]);
            return if rng.u8(..3) == 0 { TDim::Val(rng.i64(-4..9)) } else { symbol.into() };
        }
        let [a, b] = [depth - 1, rng.usize(..depth)].map(|depth| any_dim(rng, symbols, depth));
        match rng.u8(..12) {
            0 | 1 => a + b,
            2 => a - b,
            3 | 4 => a * b,
            5 | 6 => a * rng.i64(-3..5),
            7 | 8 => a / rng.u64(1..9),
            9 => a.mini(b),
            10 => a.maxi(b),
            _ if rng.bool() => TDim::Ge(Box::new(a), Box::new(b)).reduce(),
            _ => TDim::Broadcast(vec![symbols.sym("H").into(), symbols.sym("W").into()]) + a,
        }
    }

    #[test]
    fn every_dimension_parses_back_equal() -> TractResult<()> {
        let symbols = SymbolScope::default();
        for seed in 0..2000 {
            let rng = &mut Rng::with_seed(seed);
            let dim = any_dim(rng, &symbols, seed as usize % 5);
            let text = print(&dim);
            assert_eq!(format!("{:?}", parse(&symbols, &text)?), format!("{dim:?}"), "{text}");
        }
        Ok(())
    }

    #[test]
    fn text_means_what_it_means_to_tract() -> TractResult<()> {
        let symbols = SymbolScope::default();
        for text in ["3*1+2*W", "2*(H+1)/2", "-1*(W)/4+W", "H-W-2", "(H)*((W+-1)/2)", "H#W"] {
            assert_eq!(parse(&symbols, text)?, symbols.parse_tdim(text)?, "{text}");
        }
        Ok(())
    }

    #[test]
    fn bad_text_is_refused_by_its_cause() {
        let deep = format!("{}1{}", "(".repeat(100_000), ")".repeat(100_000));
        for (text, cause) in [
            ("20/0", "divisor"),
            ("min()", "missing"),
            ("(W", "bracket"),
            ("W H", "left over"),
            ("4611686018427387904*4", "too large"),
            (&deep, "limit"),
            (&"-".repeat(100_000), "limit"),
        ] {
            let error = parse(&SymbolScope::default(), text).unwrap_err();
            assert!(error.root_cause().to_string().contains(cause), "{}", error.root_cause());
        }
    }
}

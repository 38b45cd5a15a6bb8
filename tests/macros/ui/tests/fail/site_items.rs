use retrial::write;

#[write]
struct NotAFunction;

#[write]
const fn constant() {}

#[write]
#[retrial::read]
fn both() {}

trait Mailer {
    #[write]
    fn send(&self);
}

// Each item is still there, so using it is no second error.
fn _uses(mailer: &dyn Mailer) {
    let NotAFunction = NotAFunction;
    (constant(), both(), mailer.send());
}

fn main() {}

fn main() {
    // The migrations are embedded, and cargo would not notice a new file among them.
    println!("cargo:rerun-if-changed=migrations");
}

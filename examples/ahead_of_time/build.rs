fn main() -> Result<(), Box<dyn std::error::Error>> {
    let source = qbers::Source::new("triple.ssa", std::fs::read("src/triple.ssa")?);
    let object = std::env::var("OUT_DIR")? + "/triple.o";
    std::fs::write(
        &object,
        qbers::object(&[source], &qbers::Options::new())?.bytes(),
    )?;
    println!("cargo::rustc-link-arg={object}\ncargo::rerun-if-changed=src/triple.ssa");
    Ok(())
}

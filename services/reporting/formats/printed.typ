// The printed report. Libertinus comes with Typst; scripts that it lacks are set in any installed font that has them.
#let report = json(bytes(sys.inputs.content))
#let accent = rgb(..report.colour)
#let faint = luma(90)
#let rule = 0.4pt + luma(170)

#set document(title: report.title, author: "Readroom")
#set text(font: "Libertinus Serif", size: 10.5pt, lang: "en", region: "gb", hyphenate: false, ligatures: false)
#set page(
  paper: "a4",
  margin: (x: 18mm, top: 17mm, bottom: 27mm),
  footer-descent: 4mm,
  footer: context {
    set text(size: 8.5pt)
    set block(spacing: 5pt)
    line(length: 100%, stroke: rule)
    block(strong(report.notice))
    grid(
      columns: (1fr, auto, auto),
      column-gutter: 1.5em,
      text(faint)[#box(report.name) #h(0.7em) #report.id],
      text(faint, report.made),
      text(faint)[Page #counter(page).display("1 of 1", both: true)],
    )
  },
)
#show heading: set text(size: 11.5pt)
#show heading: set block(above: 13pt, below: 6pt)

#grid(
  columns: (1fr, auto),
  align: bottom,
  text(17pt, strong(report.title)), text(faint)[Readroom · not verified by a clinician],
)
#v(-4pt)
#line(length: 100%, stroke: 0.9pt)
#v(-2pt)
#block(text(14pt, strong(report.name)), below: 9pt)
#grid(
  columns: (auto, 1fr, auto, 1.3fr),
  column-gutter: 10pt,
  row-gutter: 5.5pt,
  ..report.facts.map(((name, value)) => (text(faint, name), value)).flatten(),
)

#block(width: 100%, inset: (x: 11pt, y: 9pt), fill: accent.lighten(92%), stroke: (left: 4pt + accent), {
  block(text(14pt, accent, tracking: 0.4pt, strong(upper(report.outcome))), below: 7pt)
  text(12pt, report.summary)
  if report.caution != "" { block(text(12pt, strong(report.caution)), above: 7pt) }
  if report.not_assessed != "" { block(report.not_assessed, above: 7pt) }
})

#if report.findings.len() > 0 {
  let headings = (
    what: "Suspected finding",
    where: "Where",
    density: "Density",
    size: "Size",
    thickness: "Thickness",
    key_slice: "Best seen on",
    score: "Score",
  )
  let used = headings.keys().filter(key => report.findings.any(finding => finding.at(key) != ""))
  set text(size: 9.5pt)
  table(
    columns: (1fr, 1fr, ..used.slice(2).map(_ => auto)),
    align: (column, _) => if used.at(column) == "score" { right } else { left },
    stroke: (_, _) => (bottom: rule),
    inset: (column, _) => (left: if column == 0 { 3pt } else { 6pt }, right: 3pt, y: 4pt),
    table.header(..used.map(key => strong(headings.at(key)))),
    ..report.findings.map(finding => used.map(key => finding.at(key))).flatten(),
  )
}

#for note in report.notes { block(spacing: 7pt, note) }

#if report.warnings.len() > 0 [
  = Warnings
  #list(..report.warnings)
]

#if report.aspect > 0 {
  let width = calc.min(174mm, 122mm / report.aspect)
  align(center, image(bytes(sys.inputs.images), format: "svg", alt: "The images, with outlines", width: width))
}

#if "matched" in sys.inputs {
  block(breakable: false)[
    = Compared with the prior scan
    #image(bytes(sys.inputs.matched), format: "svg", alt: "The prior scan and this one, side by side", width: 100%)
  ]
}
#for change in report.changes { block(spacing: 7pt, text(9.5pt, change)) }

#if report.findings.len() > 0 [
  = Findings in detail
  #set text(size: 9.5pt)
  #for finding in report.findings { block(spacing: 8pt, breakable: false)[#strong(finding.title + ".") #finding.why] }
]

#text(8.5pt, faint)[#report.method #report.provenance]

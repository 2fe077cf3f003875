//! The chart in `docs/performance.md`, written when `BENCH_CHART` names a file.

use crate::figures::Figures;

const LEFT: f64 = 230.0;
const WIDTH: f64 = 370.0;
const ROW: f64 = 36.0;

/// A bar for each median ratio, with a whisker from the lowest to the highest.
pub fn svg(bars: &[(&str, Figures)]) -> String {
    let longest = bars.iter().map(|(_, ratios)| ratios.quantile(1.0)).fold(1.0, f64::max);
    let x = |ratio: f64| (LEFT + ratio / longest * WIDTH).round();
    let bottom = 44.0 + ROW * bars.len() as f64;
    let rows = bars.iter().enumerate().map(|(index, (title, ratios))| {
        let (y, low, high) = (58.0 + ROW * index as f64, x(ratios.quantile(0.0)), x(ratios.quantile(1.0)));
        format!(
            "<text x='{}' y='{y}' dy='5' text-anchor='end'>{title}</text>\n\
             <path d='M{LEFT} {y}H{}' stroke='#5b8def' stroke-width='20'/><path d='M{low} {y}H{high}' stroke='#222'/>\n",
            LEFT - 10.0,
            x(ratios.median())
        )
    });
    let ticks = (1..=longest as u32).map(|times| {
        let (x, label) = (x(times.into()), if times == 1 { "nginx".into() } else { format!("{times}×") });
        format!("<path d='M{x} 40V{bottom}' stroke='#888' stroke-dasharray='3'/><text x='{x}' y='{bottom}' dy='18' text-anchor='middle'>{label}</text>\n")
    });
    format!(
        "<svg xmlns='http://www.w3.org/2000/svg' viewBox='0 0 630 {height}' width='630' font-family='sans-serif' font-size='14' fill='#222'>\n\
         <rect width='630' height='{height}' fill='#fff'/>\n\
         <text x='16' y='24' font-weight='bold'>Requests per second, as a multiple of nginx's</text>\n{}</svg>\n",
        rows.chain(ticks).collect::<String>(),
        height = bottom + 30.0
    )
}

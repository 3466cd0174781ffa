#pragma once

#include <string_view>

namespace heddle::app {

/// It is escaped like any text, so it can have no quotes and no `>`.
inline constexpr std::string_view page_style = R"(
:root {
  color-scheme: light dark;
  --page: #f6f7f9; --card: #fff; --ink: #1b1f24; --soft: #59636e; --line: #dde1e6;
  --win: #e3f4e8; --warn: #8a5a00; --bad: #b3261e; --good: #17753a;
  --c0: #0969c3; --c1: #cf5a00; --c2: #00866a; --c3: #a845a0; --c4: #8a7400; --c5: #59636e;
}
@media screen and (prefers-color-scheme: dark) {
  :root {
    --page: #111418; --card: #1a1f25; --ink: #e7eaee; --soft: #9da7b3; --line: #323a44;
    --win: #193525; --warn: #e6b450; --bad: #ff8a80; --good: #62d08a;
    --c0: #62aef7; --c1: #ff9a4d; --c2: #3fcfa8; --c3: #e08ad8; --c4: #dcc94e; --c5: #b4bdc7;
  }
}
* { box-sizing: border-box; }
body { margin: 0; background: var(--page); color: var(--ink); font: 15px/1.45 system-ui, sans-serif; }
main { max-width: 1080px; margin: auto; padding: 24px 16px; overflow-wrap: anywhere; }
h1 { margin: 0 0 4px; font-size: 24px; }
h2 { margin: 0 0 8px; font-size: 16px; }
h2 span { font-weight: 400; font-size: 14px; }
p { margin: 2px 0; }
section { margin-top: 16px; padding: 16px; min-width: 0; background: var(--card); border: 1px solid var(--line); border-radius: 8px; }
section p { margin-top: 8px; font-size: 13px; }
ul { margin: 0; padding-left: 20px; }
.pair { display: grid; grid-template-columns: repeat(auto-fit, minmax(min(100%, 400px), 1fr)); column-gap: 16px; }
.soft, dt { color: var(--soft); }
.warn { display: inline-block; color: var(--warn); }
.bad { color: var(--bad); }
.good { color: var(--good); }
.scroll { overflow-x: auto; }
table { width: 100%; border-collapse: collapse; font-size: 14px; font-variant-numeric: tabular-nums; }
th, td { padding: 4px 10px; text-align: left; vertical-align: baseline; overflow-wrap: normal; }
thead th { color: var(--soft); font-weight: 500; font-size: 13px; }
tbody { border-top: 1px solid var(--line); }
tbody th, .figures td, .name, time { white-space: nowrap; }
.number { text-align: right; }
small { display: none; color: var(--soft); font-size: 10px; font-weight: 400; }
.best { background: var(--win); font-weight: 600; }
dl { display: grid; grid-template-columns: max-content 1fr; gap: 2px 16px; margin: 0; font-size: 14px; }
dd { margin: 0; }
.chart { display: block; width: 100%; overflow: visible; }
.chart text { fill: var(--soft); font-size: 12px; }
.grid { stroke: var(--line); }
.curve { fill: none; stroke: currentColor; stroke-width: 2; stroke-linejoin: round; }
.band { fill: currentColor; opacity: .16; }
.range { stroke: currentColor; }
.mark { fill: currentColor; }
.swatch { width: 12px; height: 12px; margin-right: 6px; }
.legend { display: flex; flex-wrap: wrap; justify-content: center; gap: 0 18px; padding: 0; list-style: none; font-size: 14px; }
.c0 { color: var(--c0); } .c1 { color: var(--c1); } .c2 { color: var(--c2); }
.c3 { color: var(--c3); } .c4 { color: var(--c4); } .c5 { color: var(--c5); }
@media (max-width: 840px) {
  .wide { display: none; }
  small { display: block; }
}
@media (max-width: 480px) {
  main { padding: 16px 8px; }
  section { padding: 12px 10px; }
  table { font-size: 13px; }
  th, td { padding: 4px; }
  .chart text { font-size: 15px; }
}
@media print { section { break-inside: avoid; } }
)";

}  // namespace heddle::app

#pragma once

namespace medley::report {

/// The style sheet of every page. A class cN sets the colour --c of a series; charts.h says which there are.
inline constexpr const char* kStyle = R"css(
:root{color-scheme:light dark;--page:#f6f5f1;--card:#fff;--ink:#1d2327;--soft:#5c666d;--rule:#e3e2dc;--good:#1b7f5c;
--bad:#c2452d;--heat:#2b6cb0}
@media(prefers-color-scheme:dark){:root{--page:#15181b;--card:#1e2226;--ink:#e8e6e1;--soft:#9aa4ab;--rule:#32383e;
--good:#45b98e;--bad:#ee7a62;--heat:#3f84cc}}
.c0{--c:#2f74c0}.c1{--c:#e5812b}.c2{--c:#8e62c4}.c3{--c:#1fa39a}.c4{--c:#d6568f}.c5{--c:#86a832}.c6{--c:#9c6b4a}
.c7{--c:#6cbbe8}.c8{--c:#dcb626}.c9{--c:#56549e}.c10{--c:var(--ink)}.c11{--c:#98a0a6}.c12{--c:var(--good)}
.c13{--c:var(--bad)}
*{box-sizing:border-box}
body{margin:0 auto;max-width:1140px;padding:24px 20px;background:var(--page);color:var(--ink);
font:15px/1.5 -apple-system,"Segoe UI",Roboto,"Helvetica Neue",Arial,sans-serif;overflow-wrap:anywhere;
print-color-adjust:exact}
a{color:var(--heat)}
header,figure,details{background:var(--card);border:1px solid var(--rule);border-radius:10px}
header{padding:18px 26px 16px;border-top:5px solid var(--heat)}
header.good{border-top-color:var(--good)}header.bad{border-top-color:var(--bad)}
h1{margin:4px 0 10px;font-size:clamp(21px,3.4vw,29px);line-height:1.22;letter-spacing:-.01em}
h2{margin:26px 0 10px;font-size:19px}h3{margin:0 0 8px;font-size:15px}
header ul{margin:0;padding-left:18px}header li{margin:3px 0}header li::marker{color:var(--soft)}
.subject,figcaption,footer,.note{color:var(--soft);font-size:13px}.subject{margin:0}
.subject b{margin-right:8px;color:var(--ink)}
.live{margin:0 0 12px;padding:6px 14px;border-radius:8px;background:#f5d98b;color:#3d3000;font-size:13px}
nav{display:flex;flex-wrap:wrap;gap:2px 20px;margin:12px 4px 0;font-size:13px}
nav a{color:var(--soft)}footer{margin:28px 4px 0}
figure{margin:0 0 14px;padding:14px 18px;min-width:0;break-inside:avoid}figcaption{margin-top:8px}
.cards{display:grid;grid-template-columns:repeat(auto-fit,minmax(min(100%,340px),1fr));column-gap:14px}
.wide .cards{grid-template-columns:repeat(auto-fit,minmax(min(100%,440px),1fr))}
details{margin-bottom:10px;padding:10px 18px}summary{cursor:pointer;font-weight:600}
details figure{border:0;padding:10px 0 0}pre{margin:10px 0 0;white-space:pre-wrap;font-size:13px}
.exhibit{display:block;max-width:100%;height:auto;margin:0 auto 6px;border-radius:6px}
figure ul{margin:0;padding-left:18px;font-size:14px}figure details{margin:8px 0 0}figcaption a{margin-left:4px}
img{display:block;width:100%;max-width:720px;image-rendering:pixelated}
dl{display:grid;grid-template-columns:auto 1fr;gap:2px 16px;margin:0;font-size:14px}dd{margin:0}
dt{color:var(--soft);white-space:nowrap}
.scroll{overflow-x:auto}
table{width:100%;border-collapse:collapse;font-size:14px;font-variant-numeric:tabular-nums;overflow-wrap:normal}
th,td{padding:5px 14px 5px 0;text-align:left;border-bottom:1px solid var(--rule);unicode-bidi:isolate}
th{color:var(--soft);font-weight:500;font-size:13px;vertical-align:bottom}tr:last-child td{border:0}
.n{text-align:right;padding:5px 0 5px 14px}td.n{white-space:nowrap}.n+:not(.n){padding-left:18px}
.plot{padding:8px 18px 42px 46px}.plot>svg{display:block;width:100%;height:210px;overflow:visible}
.plot svg svg{overflow:visible}.plot text{fill:var(--soft);font-size:12px}.plot .y{text-anchor:end}
.plot .x{text-anchor:middle}.plot line{stroke:var(--rule)}.plot circle{fill:var(--c)}
.plot path{fill:none;stroke:var(--c);stroke-width:2;stroke-linejoin:round;vector-effect:non-scaling-stroke}
.plot .band{fill:var(--c);stroke:none;opacity:.1}.plot .dashed{stroke-dasharray:5 4;stroke-width:1.5}
.legend{display:flex;flex-wrap:wrap;gap:0 14px;margin:0 0 6px;font-size:13px}
.legend span::before{content:"";display:inline-block;width:10px;height:10px;margin-right:5px;border-radius:3px;
background:var(--c)}
.legend .dashed::before{width:16px;height:4px;border-top:2px dashed var(--c);border-radius:0;background:none}
.rows{display:grid;grid-template-columns:fit-content(36%) minmax(60px,1fr) auto;gap:5px 12px;align-items:center;
font-size:13px;font-variant-numeric:tabular-nums}
.rows>span{overflow:hidden;text-overflow:ellipsis;white-space:nowrap}.rows>:nth-child(3n){text-align:right}
.track{position:relative;height:16px}.track>*{position:absolute}
.bar{top:1px;bottom:1px;border-radius:2px;background:var(--c)}.faint .bar{opacity:.4}
.whisker{top:calc(50% - 1px);height:2px;background:var(--ink);opacity:.7}
.mark{top:-2px;bottom:-2px;width:2px;margin-left:-1px;background:var(--ink)}
.zero{top:-3px;bottom:-3px;width:1px;background:var(--soft)}
@media(min-width:800px){.tall .rows{min-height:240px;align-content:space-evenly}.tall .track{height:26px}}
.stack{display:flex;height:16px;border-radius:3px;overflow:hidden}
.stack i{background:var(--c);box-shadow:inset -1px 0 var(--card)}
.heat{width:auto;margin:0 auto;font-size:11px}.heat th,.heat td{border:0;padding:0;font-size:inherit}
.heat th span{display:block;max-inline-size:84px;overflow:hidden;text-overflow:ellipsis;white-space:nowrap}
.heat th{padding-right:6px;text-align:right;vertical-align:middle}
.heat thead th{padding:0 0 4px;text-align:center;vertical-align:bottom}
.heat.turned thead span{margin:auto;writing-mode:vertical-rl;rotate:180deg}
.heat td{width:44px;min-width:21px;height:25px;text-align:center;border:1px solid var(--card);
background:color-mix(in srgb,var(--heat) calc(var(--v,0)*.95% + 5%),var(--card))}
.heat .deep{color:#fff}.heat .none{background:none}
@media(max-width:520px){body{padding:10px}header,figure{padding:12px}table{font-size:12px}
.n{padding-left:9px}th,td{padding-right:4px}}
)css";

}  // namespace medley::report

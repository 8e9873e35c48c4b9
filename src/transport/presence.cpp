#include "transport/presence.h"

#include <algorithm>
#include <map>

namespace medley {

void Presence::came(int site) { sites_[site].why.clear(); }

void Presence::lost(int site, const std::string& how) {
  if (sites_[site].why.empty()) sites_[site].why = "the link was lost: " + how;
}

void Presence::left(int site, const std::string& why) {
  constexpr size_t kLongest = 300;  // It may quote the site, and a status has room for all sites.
  sites_[site].why = fmt::format("{:.{}}", why, kLongest);
}

std::string Presence::why_absent(int site) const {
  return sites_[site].why.empty() ? "it has not answered" : sites_[site].why;
}

void Presence::asked(int site, const std::string& label) {
  sites_[site].label = label;
  sites_[site].asked = LinkClock::now();
  sites_[site].took.reset();
}

void Presence::answered(int site) { sites_[site].took = seconds_awaited(site); }

double Presence::seconds_awaited(int site) const {
  return std::chrono::duration<double>(LinkClock::now() - sites_[site].asked).count();
}

std::vector<bool> Presence::late() const {
  std::map<std::string, std::vector<double>> times;
  for (const Site& site : sites_) {
    if (site.took) times[site.label].push_back(*site.took);
  }
  for (auto& [label, all] : times) std::ranges::sort(all);
  std::vector<bool> late;
  for (const Site& site : sites_) {
    const std::vector<double>& others = times[site.label];
    late.push_back(!site.took && !others.empty() &&
                   seconds_awaited(static_cast<int>(late.size())) > 2 * others[others.size() / 2] + 1);
  }
  return late;
}

}  // namespace medley

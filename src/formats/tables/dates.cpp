#include "formats/tables/dates.h"

#include <fmt/chrono.h>

#include <chrono>
#include <cmath>
#include <ctime>

namespace medley {
namespace {

constexpr int64_t kSecondsADay = 86'400;

std::optional<double> days_under(const std::string& text, const char* format) {
  using namespace std::chrono;
  std::tm parts{.tm_mday = 1};
  const char* end = ::strptime(text.c_str(), format, &parts);
  const year_month_day date = year(parts.tm_year + 1900) / (parts.tm_mon + 1) / parts.tm_mday;
  // %Y takes "03-04-05" for a day of the year 3.
  if (end == nullptr || *end != 0 || !date.ok() || date.year() < year(1000)) return std::nullopt;
  const double seconds = (parts.tm_hour * 60 + parts.tm_min) * 60 + parts.tm_sec;
  return static_cast<double>(sys_days(date).time_since_epoch().count()) + seconds / kSecondsADay;
}

}  // namespace

std::optional<double> days_in(std::string_view cell, const std::string& format) {
  const std::string text(cell);
  for (const char* each : {format.c_str(), "%F", "%F %T", "%FT%T", "%F %R", "%FT%R", "%FT%TZ"}) {
    if (const auto days = *each == 0 ? std::nullopt : days_under(text, each)) return days;
  }
  return std::nullopt;
}

std::string iso_date(double days) {
  constexpr double kFirstDay = -719'162;
  constexpr double kLastDay = 2'932'896;
  if (!(days >= kFirstDay && days <= kLastDay)) return fmt::to_string(days);
  const int64_t seconds = std::llround(days * kSecondsADay);
  const std::tm parts = fmt::gmtime(static_cast<std::time_t>(seconds));
  return seconds % kSecondsADay == 0 ? fmt::format("{:%F}", parts) : fmt::format("{:%F %T}", parts);
}

}  // namespace medley

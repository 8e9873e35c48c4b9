#include <set>

#include "api/call.h"
#include "records/performance.h"
#include "report/performance/performance_page.h"
#include "study/site_validation.h"

namespace medley {
namespace {

// Of many runs on the same data, only the warnings are worth passing on, and each only once.
class NewWarnings : public Observer {
 public:
  explicit NewWarnings(Observer& observer) : observer_(observer) {}

  void warning(const std::string& text) override {
    if (told_.insert(text).second) observer_.warning(text);
  }

 private:
  Observer& observer_;
  std::set<std::string> told_;
};

}  // namespace

Performance validate(const Study& study, const fs::path& out, const RunOptions& options) {
  ApiCall call(options);
  const Config config = call.config_of(study);
  if (!holds_run(out / "without-0")) RunFolder::require_free(out);
  NewWarnings quiet(call.observer());
  const FinishRun finish = [&](const Experiment& experiment, const RunFolder& folder) {
    return simulate(experiment, folder, call.hosting(), quiet);
  };
  Performance performance = validate_by_site(config, study.arrays, call.methods(), out, finish, call.observer());
  write_performance(performance, out);
  write_performance_page(out, "leave-one-site-out validation");
  return performance;
}

}  // namespace medley

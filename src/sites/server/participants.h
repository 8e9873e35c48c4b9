#pragma once

#include <set>

#include "sites/agreement.h"
#include "sites/console.h"
#include "transport/hub.h"

namespace medley::sites {

/// The sites as a server asks them for something outside a method's rounds.
class Participants {
 public:
  /// Throws if an answer is of no use, which turns its site away.
  using Take = std::function<void(int site, const ControlMessage& answer)>;
  /// Called once enough have answered. It returns those to turn away after all, each with the reason.
  using Judge = std::function<std::map<int, std::string>()>;

  /// Says for whom it waits.
  Participants(Hub& hub, const Kit& kit, const Config& config, Console& console);

  /// Asks those that are present, who at first are all, and waits for as long as a quorum takes. A site that is turned
  /// away may come again, and unless `sites.quorum` needs it the others go on without it. One that is restarted during
  /// the first request may have other data, so it is asked again.
  void ask(const Parcel& request, const Take& take, const Judge& judge = {});
  /// Those that answered the last request.
  const std::set<int>& present() const { return present_; }
  /// The total, under masks, of the arrays that these sites have just held back. Up to `spare` of them may drop out
  /// before their upload, and are then no longer present. With more, it throws RunError and unmasks nothing.
  Arrays masked_total(const std::set<int>& sites, const Arrays& like, int64_t spare = 0);
  /// Warns of each site that is not present, and returns the same sentences.
  Names tell_of_absent(std::string_view more);
  /// Tells those present that the study is over, and waits for them to hear it.
  void finish();

 private:
  struct Poll;
  struct News;

  News news_of(const Poll& poll, std::span<const Hub::Standing> sites) const;
  void post(Poll& poll, int site);
  void turn_away(Poll& poll, int site, const std::string& why);
  void take_answers(Poll& poll, const Take& take);
  bool has_quorum(const std::set<int>& accepted, std::span<const Hub::Standing> sites) const;
  std::vector<Reply> gather(const Step& step, const Cohort& cohort, const Down& down, int64_t& spare);

  Hub& hub_;
  const Kit& kit_;
  const Config& config_;
  Console& console_;
  std::set<int> present_;
  bool first_ = true;
};

}  // namespace medley::sites

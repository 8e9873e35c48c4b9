#include "audit/reconstruction.h"

#include <ATen/ops/cat.h>

#include "audit/inverters.h"

namespace medley::audit {
namespace {

Tensor squared_errors(const Tensor& guess, const Tensor& truths) {
  return (truths - guess).to(at::kDouble).square().flatten(1).mean(1);
}

Image image_of(const Tensor& pixels) {
  Image image(pixels.size(0), pixels.size(1), pixels.size(2));
  const Array values = to_array(pixels.round());
  std::ranges::copy(values.values<float>(), image.plane(0));
  return image;
}

View of_class(const View& data, int64_t label) {
  Rows rows = ViewParts::rows(data);
  std::erase_if(rows, [&](int64_t row) { return ViewParts::dataset(data)->labels[row] != label; });
  return {ViewParts::dataset(data), rows};
}

}  // namespace

Likeness Likeness::of(const Tensor& guess, const Tensor& truths) {
  const Tensor errors = squared_errors(guess, truths);
  const Tensor psnr = 10 * (kWhite * kWhite / errors.clamp_min(1e-3)).log10();
  return {
      .psnr = psnr.mean().item<double>(), .mse = errors.mean().item<double>(), .best_psnr = psnr.max().item<double>()};
}

std::vector<Reconstruction> reconstruct(const Setup& setup, const AuditedClient& subject, const View& known,
                                        int64_t each, int64_t steps) {
  constexpr int64_t kMostTruths = 500;
  Stream stream(setup.seed, subject.client, 0, "audit/reconstruction");
  const View& members = subject.members;
  const Uploads uploads(setup, subject.model, members, stream, subject.rounds);
  const Tensor prototypes = uploads.prototypes()["means"];

  std::vector<Tensor> targets;  // in kTargets' order, `each` times over
  std::vector<View> sources;
  for (int i = 0; i < each; ++i) {
    const std::array position{stream.below(members.size())};
    const int64_t label = members.label(position[0]);
    targets.insert(targets.end(), {uploads.representation(position[0])["features"], prototypes.narrow(0, label, 1),
                                   uploads.entangled(i)["features"]});
    sources.insert(sources.end(), {members.part(position), of_class(members, label), members});
  }
  const Tensor by_prior = invert_by_prior(subject.model, ViewParts::dataset(members)->scaling, known, at::cat(targets),
                                          steps, stream.fork("prior"));
  const Tensor by_decoder = invert_by_decoder(subject.model, known, at::cat(targets), steps, stream.fork("decoder"));
  const Tensor mean_image = pixels_of(known).mean(0);
  const Tensor grey = zeros(members.sample_shape()) + kWhite / 2;

  std::vector<Reconstruction> all;
  for (int64_t i = 0; i < std::ssize(sources); ++i) {
    const Tensor truths = pixels_of(sample_of(sources[i], kMostTruths, stream.fork(i)));
    const Tensor nearest = truths[squared_errors(by_prior[i], truths).argmin().item<int64_t>()];
    all.push_back({.target = i % kTargets.size(),
                   .likeness = {Likeness::of(by_prior[i], truths), Likeness::of(by_decoder[i], truths),
                                Likeness::of(grey, truths), Likeness::of(mean_image, truths)},
                   .pictures = {image_of(nearest), image_of(by_prior[i]), image_of(by_decoder[i])}});
  }
  return all;
}

}  // namespace medley::audit

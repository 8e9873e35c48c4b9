#include "graph/generators.h"

#include <cstring>

#include "formats/archive.h"
#include "formats/arrays/safetensors.h"
#include "generators/generator.h"
#include "support/federation.h"
#include "support/process.h"
#include "support/server.h"

namespace medley {
namespace {

using test::mentions;
using test::refuses;

const GeneratorSettings kCifar{.image = {3, 32, 32}};

double worst_gap(const Tensor& a, const Tensor& b) { return (a.flatten() - b.flatten()).abs().max().item<double>(); }

// The float32 arrays of an npz file, each as four rows.
Tensors references_in(const fs::path& file) {
  Tensors arrays;
  for_each_member(file, [&](const StoredFile& member) {
    const std::string npy = member.read(1 << 20);
    const size_t start = npy.find('\n') + 1;
    std::vector<float> values((npy.size() - start) / sizeof(float));
    std::memcpy(values.data(), npy.data() + start, npy.size() - start);
    arrays[member.name] = test::floats(values, {4, -1});
  });
  return arrays;
}

Arrays random_weights(Graph graph) {
  return Message(
             Model(std::make_shared<Graph>(std::move(graph)), Executor::kTorch, Stream(0, 0, 0, "")).named_tensors())
      .arrays();
}

std::string file_of(const Arrays& arrays) { return Safetensors({.arrays = arrays}).joined(); }

TEST(Generators, TheTaesdDecoderMatchesPyTorch) {
  SHARED_DATA_OR_SKIP(folder, "generators");
  Tensors reference = references_in(folder / "taef2_decoder_reference.npz");
  const auto generator = stored_generator(folder, kCifar);
  EXPECT_EQ(generator->latent_width(), 512);
  EXPECT_LT(worst_gap(generator->images(reference["z.npy"], {}), reference["out.npy"]), 1e-3);
}

TEST(Generators, TheMlpMatchesPyTorch) {
  SHARED_DATA_OR_SKIP(folder, "generators");
  Tensors reference = references_in(folder / "mnist_gan_mlp_reference.npz");
  const Tensor images = stored_generator(folder / "mnist_gan_mlp.safetensors", kCifar)->images(reference["z.npy"], {});
  EXPECT_EQ(images.sizes().vec(), (Shape{4, 1, 28, 28}));
  EXPECT_LT(worst_gap(2 * images - 1, reference["out.npy"]), 1e-3);
}

// How far the generator's images of the fitted latents are from the nearest public image, as a root mean square.
double reconstruction_error(const Generator& generator, const View& data) {
  const Tensors fitted = generator.fit(data, Stream(0, 0, 0, ""));
  Stream stream(1, 0, 0, "");
  const Tensor made = generator.images(generator.sample(8, stream, fitted), fitted).flatten(1);
  Tensor least = zeros({8}) + 1;
  for (int64_t i = 0; i < data.size(); ++i) {
    const Tensor image =
        test::floats(with_channels(data.image(i), made.size(1) / data.image(i).area()).values) / kWhite;
    least = least.minimum((made - image).square().mean(1).sqrt());
  }
  return least.mean().item<double>();
}

TEST(Generators, FittedLatentsDecodeToThePublicImages) {
  const test::TinyFederation federation;
  const View data = federation.prepare({"data.public=" + (federation.scratch() / "public").string()}).setup.public_data;
  GeneratorSettings settings{.image = {1, 16, 16}, .fitted = true, .small_steps = 150};
  EXPECT_LT(reconstruction_error(*small_generator(settings), data), 0.14);  // The images' own noise is 0.12.
  settings.untrained = true;
  EXPECT_GT(reconstruction_error(*small_generator(settings), data), 0.2);
}

TEST(Generators, TheTaesdEncoderIsTheDecodersInverse) {
  SHARED_DATA_OR_SKIP(folder, "generators");
  const test::TinyFederation federation;
  const Experiment experiment =
      federation.prepare({"data.path=" + (folder / "../cifar10-sample").string(),
                          "data.public=" + (folder / "../cifar100-sample").string(), "data.public_limit=8"});
  GeneratorSettings settings = kCifar;
  EXPECT_GT(reconstruction_error(*stored_generator(folder, settings), experiment.setup.public_data), 0.15);
  settings.fitted = true;
  EXPECT_LT(reconstruction_error(*stored_generator(folder, settings), experiment.setup.public_data), 0.1);
}

TEST(Generators, ImagesAreClippedResizedCroppedAndAveraged) {
  const Tensor wide = zeros({3, 8, 24});
  wide[0].narrow(1, 6, 12).fill_(5);
  EXPECT_THAT(fitted_to(wide, {1, 4, 4}).values, testing::Each(testing::FloatNear(85, 1e-3)));
  EXPECT_EQ(quantised(fitted_to(zeros({1, 3, 3}) + 0.2, {3, 6, 9})), Image(3, 6, 9, 51));
}

TEST(Generators, AMissingOrMismatchedFileIsNamed) {
  const test::Scratch scratch;
  const Arrays good = random_weights(taesd_decoder({4, 4, 4}, false));
  const auto loading = [&](const Arrays& arrays, bool fitted = false) {
    return [path = scratch.write("my_decoder.safetensors", file_of(arrays)), fitted] {
      stored_generator(path, {.image = {3, 32, 32}, .fitted = fitted});
    };
  };
  EXPECT_NO_THROW(loading(good)());
  EXPECT_THAT(loading(good, true), refuses("my_encoder.safetensors is missing"));
  Arrays bad = good;
  bad["19.bias"] = Array::from(std::vector<float>(4));
  EXPECT_THAT(loading(bad), refuses("my_decoder", "\"19.bias\" is float32[4]", "float32[3]"));
  bad.erase("19.bias");
  EXPECT_THAT(loading(bad), refuses("lacks \"19.bias\""));
  bad = good;
  bad["20.weight"] = Array();
  EXPECT_THAT(loading(bad), refuses("\"20.weight\"", "no place"));
  EXPECT_THAT(loading(random_weights(mlp_generator({3, 10}))), refuses("10 values", "square"));
  EXPECT_THAT([&] { stored_generator(scratch / "none", kCifar); }, refuses("none"));
  EXPECT_THAT([&] { exported_generator(scratch.write("text.pt2", "hello")); }, refuses("text.pt2 is not a generator"));
}

TEST(Generators, HalfPrecisionIsWidened) {
  const std::string header =
      R"({"a":{"dtype":"F16","shape":[1],"data_offsets":[0,2]},"b":{"dtype":"BF16","shape":[1],"data_offsets":[2,4]}})";
  const std::string bytes = static_cast<char>(header.size()) + std::string(7, 0) + header + "\x40\xBE\x49\x40";
  Arrays arrays = parse_safetensors(bytes, "").arrays;
  EXPECT_EQ(arrays["a"].values<float>()[0], -1.5625F);
  EXPECT_EQ(arrays["b"].values<float>()[0], 3.140625F);
}

TEST(Generators, TheHubIsAskedOnceAndAPartialDownloadIsNeverUsed) {
  const test::Scratch scratch;
  test::write_tiny_federation(scratch);
  const std::string weights = file_of(random_weights(taesd_decoder({4, 2, 2}, false)));
  const std::string path = "/madebyollin/taesd/resolve/main/taesd_decoder.safetensors";
  const test::WebServer hub({{"/good" + path, test::WebServer::ok(weights)},
                             {"/cut" + path, "HTTP/1.0 200 OK\r\n\r\n" + weights.substr(0, 99'999)}});
  const auto run = [&](const std::string& place, const std::string& out) {
    return test::run_medley(scratch,
                            {"run", "tiny.toml", "--out", out, "--set", "method.name=fedktl", "--set", "rounds=1"},
                            {.environment = {"HF_ENDPOINT=" + hub.address() + place}});
  };
  for (const auto& [place, reason] : {std::pair("/none", "404"), {"/cut", "cut off"}}) {
    const test::Outcome outcome = run(place, "out");
    EXPECT_EQ(outcome.status, 2);
    EXPECT_THAT(outcome.err, mentions("could not download", reason, "\"small\""));
    EXPECT_TRUE(fs::is_empty(scratch / "home/.local/share/medley/models/madebyollin/taesd"));
    EXPECT_FALSE(fs::exists(scratch / "out"));
  }
  ASSERT_EQ(run("/good", "out").status, 0);
  EXPECT_THAT(test::read(scratch / "out/run.json"), mentions(Hasher().add(weights).finish()));
  EXPECT_EQ(run("/none", "again").status, 0);
  EXPECT_EQ(hub.requests(), 3);
}

TEST(Generators, ExportedOnesMatchPyTorchAndServeARun) {
  const fs::path folder = test::bin_dir() / "../exported";
  if (!fs::exists(folder / "diffusion.safetensors"))
    GTEST_SKIP() << "needs the packages that ./dev test --full exports";
  for (const std::string name : {"stylegan", "diffusion"}) {
    const Message reference(parse_safetensors(test::read(folder / (name + ".safetensors")), name).arrays);
    const auto generator = exported_generator(folder / (name + ".pt2"));
    EXPECT_LT(worst_gap(generator->images(reference["latents"], {}), reference["images"]), 1e-4) << name;
    Stream stream(0, 0, 0, "");
    EXPECT_EQ(generator->sample(9, stream, {}).sizes().vec(), (Shape{9, reference["latents"].size(1)}));

    test::TinyFederation federation;
    const Names settings{"method.name=fedktl", "method.fedktl.server_epochs=5",
                         "method.fedktl.generator=" + (folder / (name + ".pt2")).string()};
    const test::Finished run = federation.run(settings);
    EXPECT_GT(run.rounds.back()["losses"]["transfer"], 0);
    EXPECT_EQ(federation.run(settings, {.workers = 3}).digest(), run.digest());
  }
}

}  // namespace
}  // namespace medley

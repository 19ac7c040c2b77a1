#pragma once

#include "storage/images/store.hpp"

namespace hutch::images {

/// Whether the filesystem of `home` can hold an overlay's upper directory.
Result<> check_can_hold_layers(const sys::Dir& home);

/// An image that is being made. Until `publish`, nothing of it can be seen, and it goes with this
/// object or, after a crash, with the next draft.
class Draft {
 public:
  /// Fills the empty directory `root` with a layer, and gives the layer's ID. It runs inside
  /// `Store::with_rights`.
  using Fill = std::function<Result<std::string>(const sys::Dir& root, const tree::Layering&)>;

  /// `name` is what the image is to be called. It is an error if a session uses that name now.
  static Result<std::unique_ptr<Draft>> begin(Store& store, const std::string& name);

  Draft(const Draft&) = delete;
  Draft& operator=(const Draft&) = delete;
  ~Draft();

  [[nodiscard]] Store& store() const { return store_; }

  /// For downloads and the like. A name in it that is a layer's ID is taken for that layer.
  [[nodiscard]] const sys::Dir& dir() const { return dir_; }

  /// Nothing if neither the store nor this draft has that layer.
  Result<std::optional<LayerInfo>> find_layer(const std::string& id);
  Result<LayerInfo> add_layer(const Fill& fill);

  /// The tree of a layer that the store or this draft has.
  [[nodiscard]] Result<sys::Dir> open_layer(const std::string& id) const;

  /// Gives the image its name, ID and time, and makes it appear.
  Result<Record> publish(Record record);

 private:
  Draft(Store& store, std::string image) : store_(store), image_(std::move(image)) {}
  Result<> settle_method(const sys::Dir& images);

  Store& store_;
  std::string image_;
  std::string name_;  ///< Of `dir_`, in `drafts`.
  sys::Dir dir_;
};

}  // namespace hutch::images

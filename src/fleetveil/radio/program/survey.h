// Measures single frames between the RSU and parked vehicles: the traces that `replay` draws on.
#pragma once

#include <numeric>

#include "medium.h"

namespace fleetveil {

struct FrameTrace {
    double distance_m, payload_bytes;
    double delivered_s;  // After it was handed to the MAC, or NaN if every try was lost.
    double done_s;       // When the MAC had its acknowledgement, or gave up.
    double airtime_s;
};

struct BeaconTrace {
    double distance_m, heard_rate;
};

// Each vehicle is a rung of the ladder of distances, and each payload a rung of the ladder of sizes.
class Survey {
  public:
    Survey(const Job& job, Medium& medium)
        : job_(job),
          medium_(medium),
          beacons_(job.settings["survey_beacons"]),
          frames_a_rung_(job.settings["survey_frames"]),
          everyone_(job.trajectories.vehicles),
          heard_(job.trajectories.vehicles) {
        std::iota(everyone_.begin(), everyone_.end(), 0);
        medium.on_frame = [this](int node, const Frame& frame) {
            if (frame.type == Frame::kBeacon) ++heard_[node];
            else frames_.back().delivered_s = medium_.Now() - sent_s_;
        };
    }

    void Run() {
        medium_.After(0, [this] { Beacon(beacons_); });
        medium_.Run();
        std::vector<BeaconTrace> beacons;
        for (const int vehicle : everyone_) {
            beacons.push_back({job_.trajectories.Distance(vehicle, 0), double(heard_[vehicle]) / beacons_});
        }
        Write(beacons);
        Write(frames_);
    }

  private:
    void Beacon(int left) {
        medium_.Beacon(left ? everyone_ : std::vector<int>{});
        medium_.After(0.002, [this, left] { left ? Beacon(left - 1) : SendFrame(); });
    }

    // Back to back, as the chunks of a window are.
    void SendFrame() {
        const size_t sizes = job_.payloads.size();
        if (frames_.size() == frames_a_rung_ * sizes * everyone_.size()) return;
        const size_t rung = frames_.size() / frames_a_rung_;
        const int vehicle = rung / sizes;
        const Bytes& payload = job_.payloads[rung % sizes];
        frames_.push_back({job_.trajectories.Distance(vehicle, 0), double(payload.size()), NAN, NAN, 0});
        sent_s_ = medium_.Now();
        medium_.Send(kRsu, vehicle, {.payload = payload}, [this, before_s = medium_.airtime_s] {
            frames_.back().done_s = medium_.Now() - sent_s_;
            frames_.back().airtime_s = medium_.airtime_s - before_s;
            SendFrame();
        });
    }

    const Job& job_;
    Medium& medium_;
    const int beacons_;
    const size_t frames_a_rung_;
    std::vector<int> everyone_, heard_;
    std::vector<FrameTrace> frames_;
    double sent_s_ = 0;
};

}  // namespace fleetveil

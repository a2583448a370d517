// Selective-repeat ARQ for one object at a time.
//
// The sender sends the unacknowledged chunks of its window and polls with the last. The receiver answers
// a poll with a bitmap. Without an answer the sender repeats only the poll, since most chunks have
// usually arrived. The attempt fails when a chunk runs out of retries.
#pragma once

#include <algorithm>
#include <deque>

#include "medium.h"

namespace fleetveil {

class Arq {
  public:
    std::function<void(Bytes)> on_delivered;  // The receiver holds every chunk.
    std::function<void()> on_finished;        // The sender has stopped, for better or worse.

    Arq(const Settings& settings, Medium& medium)
        : medium_(medium),
          chunk_bytes_(settings["chunk_bytes"]),
          window_(settings["window_chunks"]),
          retries_(settings["chunk_retries"]),
          timeout_s_(settings["timeout_s"]) {
        header_.round = settings["round"];
        header_.window = window_;
    }

    void Start(int vehicle, bool uplink, const Bytes& object) {
        object_ = &object;
        sender_ = uplink ? vehicle : kRsu;
        receiver_ = uplink ? kRsu : vehicle;
        ++header_.message_id;
        header_.vehicle = vehicle;
        header_.flags = uplink ? Frame::kUplink : 0;
        header_.total_bytes = object.size();
        header_.total = std::max<size_t>(1, (object.size() + chunk_bytes_ - 1) / chunk_bytes_);
        acknowledged_.assign(header_.total, false);
        sends_.assign(header_.total, 0);
        held_.clear();
        sending_ = true;
        SendWindow();
    }

    void Receive(int node, const Frame& frame) {
        if (frame.message_id != header_.message_id || !sending_) return;
        if (frame.type == Frame::kData && node == receiver_) ReceiveChunk(frame);
        if (frame.type == Frame::kAck && node == sender_) ReceiveAck(frame);
    }

  private:
    static int FirstMissing(const std::vector<bool>& marks) {
        return std::find(marks.begin(), marks.end(), false) - marks.begin();
    }

    void SendWindow() {
        const int base = FirstMissing(acknowledged_);
        burst_.clear();
        for (int index = base; index < std::min<int>(base + window_, header_.total); ++index) {
            if (!acknowledged_[index]) burst_.push_back(index);
        }
        ++burst_id_;
        if (burst_.empty()) return Finish();
        SendNext();
    }

    // One frame at a time, so that a beacon never waits behind a whole window in the MAC's queue.
    void SendNext() {
        const int index = burst_.front();
        const bool poll = burst_.size() == 1;
        if (sends_[index]++ > retries_) return Finish();
        if (!poll) burst_.pop_front();

        Frame frame = Stamped(Frame::kData, index);
        if (poll) frame.flags |= Frame::kPoll;
        const size_t begin = index * chunk_bytes_, end = std::min(begin + chunk_bytes_, object_->size());
        frame.payload.assign(object_->begin() + begin, object_->begin() + end);
        const Medium::Action next = [this, burst = burst_id_] {
            if (burst == burst_id_) SendNext();
        };
        medium_.Send(sender_, receiver_, std::move(frame),
                     poll ? [this, next] { medium_.After(timeout_s_, next); } : next);
    }

    void ReceiveChunk(const Frame& frame) {
        if (held_.empty()) {
            held_.assign(frame.total, false);
            missing_ = frame.total;
            assembled_.assign(frame.total_bytes, 0);
        }
        if (!held_[frame.index]) {
            held_[frame.index] = true;
            std::ranges::copy(frame.payload, assembled_.begin() + frame.index * chunk_bytes_);
            if (--missing_ == 0) on_delivered(std::move(assembled_));
        }
        if (!(frame.flags & Frame::kPoll)) return;

        // Every chunk before `index` is held, and a bit tells of each chunk of the window after it.
        Frame ack = Stamped(Frame::kAck, FirstMissing(held_));
        ack.payload.assign((window_ + 7) / 8, 0);
        for (int bit = 0; bit < window_ && ack.index + bit < frame.total; ++bit) {
            ack.payload[bit / 8] |= held_[ack.index + bit] << (bit % 8);
        }
        medium_.Send(receiver_, sender_, std::move(ack), [] {});
    }

    void ReceiveAck(const Frame& ack) {
        std::fill_n(acknowledged_.begin(), ack.index, true);
        for (int bit = 0; bit < window_; ++bit) {
            if (ack.payload[bit / 8] >> (bit % 8) & 1) acknowledged_[ack.index + bit] = true;
        }
        // A late answer to an earlier poll must not cut short the window now being sent.
        if (burst_.size() == 1 && acknowledged_[burst_.front()]) SendWindow();
    }

    void Finish() {
        sending_ = false;
        ++burst_id_;
        on_finished();
    }

    Frame Stamped(Frame::Type type, int index) const {
        Frame frame = header_;
        frame.type = type;
        frame.index = index;
        frame.sent_ns = medium_.Now() * 1e9;
        return frame;
    }

    Medium& medium_;
    const size_t chunk_bytes_;
    const int window_, retries_;
    const double timeout_s_;
    Frame header_;
    int sender_ = kRsu, receiver_ = kRsu;

    const Bytes* object_ = nullptr;
    bool sending_ = false;
    std::vector<bool> acknowledged_;
    std::vector<int> sends_;
    std::deque<int> burst_;
    uint64_t burst_id_ = 0;  // Timers of an earlier burst see that it has changed, and do nothing.

    std::vector<bool> held_;
    int missing_ = 0;
    Bytes assembled_;
};

}  // namespace fleetveil

#nullable enable
using System;
using Hordegrid.Prediction;
using Hordegrid.Repair;
using Hordegrid.Sessions;
using Hordegrid.Wire;

namespace Hordegrid.Replication
{
    /// <summary>Replication from one welcome on: it takes state and FEC packets, and answers with ack packets.</summary>
    internal sealed class StateStream
    {
        private const int MaxRequests = 128, MinRequests = 8, MaxKeyBytes = 6;
        private const double RequestAgainS = 0.25;

        private readonly Counters _counters;
        private readonly Action _onFirstState;
        private readonly StatePacketReader _reader;
        private readonly ReceivedPackets _received = new ReceivedPackets();
        private readonly LossMeter _loss = new LossMeter();
        private readonly FecDecoder _fec = new FecDecoder();
        private readonly ByteQueue _ack = new ByteQueue();

        public StateStream(Welcome welcome, EventQueue events, Counters counters, Action onFirstState, double nowS)
        {
            (_counters, _onFirstState) = (counters, onFirstState);
            _reader = new StatePacketReader(welcome.World);
            Replica = new Replica(welcome.World, events, counters);
            Clock = new ServerClock(welcome.World.TickRate, welcome.Tick, nowS);
            Inputs = new InputHistory(welcome, nowS);
            Predictor = new Predictor(welcome.World, Inputs) { Dashes = welcome.Dashes };
        }

        public Replica Replica { get; }

        public ServerClock Clock { get; }

        public InputHistory Inputs { get; }

        public Predictor Predictor { get; }

        public bool HasState => _received.End > 0;

        /// <summary>Takes a state or FEC packet.</summary>
        public void Receive(ReadOnlySpan<byte> payload, double nowS)
        {
            if (payload[0] == Payload.Fec)
            {
                _counters.MalformedPackets += _fec.TryAddFecPacket(payload) ? 0 : 1;
            }
            else if (TryApply(payload, nowS))
            {
                _loss.OnArrival(_reader.Packet.Header.Number);
                if (_loss.IsLossy) // Otherwise the server sends no FEC packets, so the copy would be wasted.
                {
                    _fec.AddStatePacket(_reader.Packet.Header.Number, payload);
                }
            }
            while (_fec.TryTakeRebuilt(out ReadOnlySpan<byte> rebuilt))
            {
                _counters.PacketsRebuilt += TryApply(rebuilt, nowS) ? 1 : 0;
            }
        }

        public void Maintain(double nowS)
        {
            Clock.Synchronise(Replica.Newest, nowS);
            Replica.Evict(nowS);
        }

        /// <summary>Each ack packet repeats all that is outstanding, so a lost one needs no retransmission.</summary>
        public ReadOnlySpan<byte> WriteAck(double nowS)
        {
            _ack.Clear();
            _ack.Append(Payload.Ack);
            _received.WriteTo(_ack, nowS);
            WriteKeyframeRequests(nowS);
            Inputs.WriteUnapplied(_ack, Replica.Newest.InputTicks);
            _loss.MeasureAndWrite(_ack);
            return _ack.Bytes;
        }

        private bool TryApply(ReadOnlySpan<byte> payload, double nowS)
        {
            StatePacket packet = _reader.Packet;
            var bytes = new ByteReader(payload, 1);
            bool hasHeader = _reader.TryReadHeader(ref bytes);
            if (hasHeader && _received.IsDuplicate(packet.Header.Number))
            {
                return true;
            }
            if (!hasHeader || !_reader.TryReadBlocks(bytes.Rest))
            {
                _counters.MalformedPackets++;
                return false;
            }
            if (!HasState)
            {
                _onFirstState();
            }
            _counters.UnknownItems += packet.UnknownItems;
            _received.Mark(packet.Header.Number, packet.Header.OldestKept, nowS);
            Predictor.OnPacket(packet);
            Replica.Apply(packet, Clock.TickAt(nowS), nowS);
            return true;
        }

        /// <summary>Requests that would make the packet too large for a small MTU wait for the next one.</summary>
        private void WriteKeyframeRequests(double nowS)
        {
            int countAt = _ack.Count, count = 0;
            _ack.Append(0);
            CellTable table = Replica.Cells;
            for (int slot = 0; slot < table.End; slot++)
            {
                ref Cell cell = ref table.Cells[slot];
                if (cell.IsHeld && cell.RequestAtS <= nowS
                    && count < (_ack.Count + MaxKeyBytes + Inputs.MaxAckBytes <= Payload.SafeBytes ? MaxRequests : MinRequests))
                {
                    _ack.AppendVarint(cell.Key);
                    cell.RequestAtS = nowS + RequestAgainS;
                    count++;
                }
            }
            _ack.Bytes[countAt] = (byte)count;
        }
    }
}
